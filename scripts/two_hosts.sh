#!/bin/bash
# Runs a command as two MPICH ranks on two "hosts": network namespaces joined by a virtual cable.
#
#   scripts/two_hosts.sh hpcclust fit points.h5 -k 8 --seed 0
#
# Needs root and iproute2. Ends by printing the bytes that crossed the cable.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

name=hpcclust-$$
folder=$(mktemp -d)
trap 'rm -rf "$folder"; ip netns delete "$name-1"; ip netns delete "$name-2"' EXIT
ip netns add "$name-1"
ip netns add "$name-2"
ip link add cable netns "$name-1" type veth peer name cable netns "$name-2"
for host in 1 2; do
    ip -n "$name-$host" address add "10.77.0.$host/24" dev cable
    ip -n "$name-$host" link set cable up
    ip -n "$name-$host" link set lo up
done
sleep 1.5 # the kernel reports a link as running up to a second late

# Stands in for ssh: the last digit of the address picks the namespace.
cat >"$folder/ssh" <<SSH
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
exec ip netns exec "$name-\${1##*.}" sh -c "\${*:2}"
SSH
chmod +x "$folder/ssh"

# Left to itself, UCX would notice the one kernel and use shared memory.
UCX_TLS=tcp,self UCX_NET_DEVICES=cable ip netns exec "$name-1" \
    mpiexec -launcher ssh -launcher-exec "$folder/ssh" -iface cable -hosts 10.77.0.1,10.77.0.2 -n 2 "$@"
echo "$(ip netns exec "$name-2" cat /sys/class/net/cable/statistics/tx_bytes) bytes from the second host" >&2
