"""The best of two solutions, region by region.

Where a child and its parent differ, the medoids that trade points form regions. Each can be taken from
either solution whatever the others do, so one lucky change is not lost among a dozen unlucky ones.
"""

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.sites.service import Service

REACH = 31  # the largest surplus or lack of medoids along the way; a bit for each state fits one word
N_STATES = 2 * REACH + 1
SCRATCH_ROWS = 8  # of int64, each as long as the sites and the states
IMPOSSIBLE = 1 << 60


@inlined
def _root(leader: Array, site: int) -> int:
    while leader[site] != site:
        leader[site] = leader[leader[site]]
        site = leader[site]
    return site


@kernel
def keep_best_regions(parent: Service, child: Service, wanted: Array, scratch: Array) -> int:
    """Mark in `wanted` the best mixture that has as many medoids. Returns a bound on its change in cost.

    A region that costs the same in both is taken from the child, which lets a search cross plateaus.
    """
    n_sites = wanted.size
    region_of, differing = scratch[0], scratch[1]
    count = 0
    for site in range(n_sites):
        wanted[site] = parent.is_open[site]
        region_of[site] = -1
        if parent.is_open[site] != child.is_open[site]:
            region_of[site], differing[count] = count, site
            count += 1

    leader, change, surplus = scratch[2], scratch[3], scratch[4]
    for place in range(count):
        leader[place], change[place] = place, 0
        surplus[place] = 1 if child.is_open[differing[place]] else -1
    for point in range(n_sites):
        if parent.nearest[point] != child.nearest[point]:
            closed, opened = region_of[parent.nearest[point]], region_of[child.nearest[point]]
            change[max(closed, opened)] += child.first[point] - parent.first[point]
            if min(closed, opened) >= 0:
                leader[_root(leader, closed)] = _root(leader, opened)
    for place in range(count):
        root = _root(leader, place)
        if root != place:
            change[root] += change[place]
            surplus[root] += surplus[place]

    # A knapsack: least[REACH + s] is the least change among the choices so far with s medoids too many.
    least, updated, taken = scratch[5], scratch[6], scratch[7]
    for state in range(N_STATES):
        least[state] = 0 if state == REACH else IMPOSSIBLE
    for place in range(count):
        taken[place] = 0
        if leader[place] == place:
            for state in range(N_STATES):
                source = state - surplus[place]
                updated[state] = least[state]
                if 0 <= source < N_STATES and least[source] + change[place] <= least[state]:
                    updated[state] = least[source] + change[place]
                    taken[place] |= 1 << state
            least, updated = updated, least
    state = REACH
    for place in range(count - 1, -1, -1):
        taken[place] = taken[place] >> state & 1
        state -= taken[place] * surplus[place]
    for place in range(count):
        if taken[_root(leader, place)]:
            wanted[differing[place]] = child.is_open[differing[place]]
    return least[REACH]
