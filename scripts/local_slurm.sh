#!/bin/bash
# Runs a command, or a shell, beside a throwaway Slurm of two nodes with two CPUs each.
#
#   scripts/local_slurm.sh pytest tests/test_slurm.py
#
# Needs root and Debian's slurm-wlm, munge and iproute2. The daemons live in network and process
# namespaces of their own, so nothing can reach them and they end with the command.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if (($$ != 1)); then
    for program in slurmctld slurmd munged ip; do
        command -v $program >/dev/null || { echo "$program is missing: install slurm-wlm, munge and iproute2" >&2; exit 2; }
    done
    HPCCLUST_LOCAL_SLURM=$(mktemp -d)
    export HPCCLUST_LOCAL_SLURM
    trap 'rm -rf "$HPCCLUST_LOCAL_SLURM"' EXIT
    unshare --net --pid --kill-child --mount-proc "$0" "$@"
    exit
fi

home=$HPCCLUST_LOCAL_SLURM
chmod 755 "$home"
mkdir "$home"/{state,n1,n2}
ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo wants an address besides 127.0.0.1

export SLURM_CONF=$home/slurm.conf
echo CgroupPlugin=cgroup/v1 >"$home/cgroup.conf" # unlike v2, it needs no systemd
cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.sock
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n
TmpFS=$home/%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16818 CPUs=2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16819 CPUs=2
PartitionName=all Nodes=n[1-2] Default=YES State=UP
CONF

munge=$home/munge
mungekey --create --keyfile="$munge.key"
munged --key-file="$munge.key" --socket="$munge.sock" --pid-file="$munge.pid" --log-file="$munge.log" \
    --seed-file="$munge.seed"
slurmctld
slurmd -N n1
slurmd -N n2
until [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; do
    ((SECONDS < 60)) || { tail "$home"/*.log >&2; exit 1; }
    sleep 0.2
done

"${@:-bash}"
exit # keeps this shell as process 1, which reaps the daemons' children
