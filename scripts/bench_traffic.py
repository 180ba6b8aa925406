"""Collectives and bytes per step at 2, 4, ... ranks, and a straight-line projection to 1,024.

mpiexec -n 32 python scripts/bench_traffic.py    (these are counts, so the ranks may outnumber the cores)
"""

import sys
import time

import numpy as np
from mpi4py import MPI
from timing import print_header, print_row

import hpcclust as hc
from hpcclust.parallel.team import split_rows
from hpcclust.studies.traffic import Counts, count_traffic

N_ROWS, N_COLUMNS, K, PROJECTED = 300_000, 16, 16, 1024
SEARCH = {"n_islands": 4, "max_iter": 3}
METHODS = {
    "k-means": hc.KMeans(K, max_iter=4, tol=0),
    "k-medoids": hc.KMedoids(K, max_iter=2, tol=0),
    "ant": hc.AntColony(K, **SEARCH),
    "cuckoo": hc.CuckooSearch(K, **SEARCH),
    "gsa": hc.GravitationalSearch(K, **SEARCH),
}

world = MPI.COMM_WORLD
if world.size < 4:
    sys.exit("a projection needs at least 4 ranks")
rows = np.random.default_rng(0).random((N_ROWS, N_COLUMNS), np.float32)
sizes = [1 << power for power in range(1, world.size.bit_length())]
found = {name: [] for name in METHODS}
for size in sizes:
    comm = world.Split(0 if world.rank < size else MPI.UNDEFINED)
    if comm:
        share = split_rows(N_ROWS, size, comm.rank)
        data = hc.Dataset.from_local(rows[share.start : share.stop], comm)
        data.survey  # noqa: B018  (happens once, so it belongs to no method)
        for name, estimator in METHODS.items():
            of_ranks = comm.allgather(count_traffic(estimator.set_params(random_state=0), data))
            found[name].append(np.array(of_ranks))
    waiting = world.Ibarrier()
    while not waiting.Test():  # a plain barrier would spin on the cores that the working ranks need
        time.sleep(0.2)

if world.rank == 0:
    titles = [*(f"{size} ranks" for size in sizes), f"{PROJECTED:,} (projected)", "rank 0 / mean, at most"]
    print_header(["method", "most of any rank", *titles])
    for name, counts in found.items():
        for place, field in enumerate(Counts._fields):
            values = [of_ranks[:, place].max() for of_ranks in counts]
            projected = values[-1] + (values[-1] - values[-2]) * (PROJECTED - sizes[-1]) // sizes[-2]
            excess = max(of_ranks[0, place] / of_ranks[:, place].mean() for of_ranks in counts)
            print_row(
                [name, field.replace("_", " "), *(f"{value:,}" for value in (*values, projected)), excess]
            )
