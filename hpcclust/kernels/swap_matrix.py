"""FasterPAM on a small matrix of all costs, in one thread. Sums are exact, as in `swap_lists`."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import (
    lane_bits,
    lane_min,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    where,
)
from hpcclust.kernels.swap_lists import Charges, Service, note_service

BATCH = 16  # candidates tried at once; the matrix is padded to whole batches


@inlined
def _serve(row: int, costs: Array, ceiling: float, medoids: Array, service: Service) -> None:
    label, first, second = 0, ceiling, ceiling
    for slot in range(len(medoids)):
        cost = costs[row, np.uint64(medoids[slot])]
        label, first, second = (
            slot if cost < first else label,
            min(cost, first),
            min(max(cost, first), second),
        )
    note_service(service, row, label, first, second)


@inlined
def _best_swap(costs: Array, start: int, barred: Array, service: Service, k: int) -> tuple[float, int, int]:
    """The least change in the batch from `start`, with its candidate and slot."""
    recovered, shared = service.recovered, load(barred, start, BATCH)
    for row in range(len(costs)):
        first, second, own = service.costs[row, 0], service.costs[row, 1], service.labels[row] * BATCH
        prefetch(costs, (row + 8) * costs.shape[1] + start)
        prefetch(costs, (row + 8) * costs.shape[1] + start + BATCH - 1)
        offered = minimum(load(costs, row * costs.shape[1] + start, BATCH), second)
        kept = maximum(offered, first)
        shared += offered - kept
        store(recovered, own, load(recovered, own, BATCH) + (kept - second))
    least, slots = splat(np.inf, BATCH), splat(0.0, BATCH)
    for slot in range(k):
        changes = load(recovered, slot * BATCH, BATCH) + service.removal[slot]
        slots, least = where(changes < least, slot, slots), minimum(changes, least)
        store(recovered, slot * BATCH, splat(0.0, BATCH))
    changes = least + shared
    lane = lowest_bit(lane_bits(changes == lane_min(changes)))
    store(recovered, k * BATCH, slots)
    return lane_min(changes), start + lane, np.int64(recovered[k * BATCH + lane])


@kernel
def swap_in_matrix(
    costs: Array, charges: Charges, barred: Array, bar: float, service: Service, medoids: Array
) -> None:
    """Go round the batches, and make each one's best swap if it is below `bar`, until none is.

    `costs` come as distances. `barred` is infinite for a candidate that may not be a medoid, otherwise 0.
    """
    (n_rows, stride), (weights, ceilings, rounder) = costs.shape, charges
    for row in range(n_rows):
        for at in range(row * stride, (row + 1) * stride, BATCH):
            store(
                costs, at, (minimum(load(costs, at, BATCH) * weights[row], ceilings[row]) + rounder) - rounder
            )
        _serve(row, costs, ceilings[row], medoids, service)
    start, n_failed = 0, 0
    while n_failed < stride:
        change, candidate, slot = _best_swap(costs, start, barred, service, len(medoids))
        start, n_failed = (start + BATCH) % stride, n_failed + BATCH
        if change < bar:
            former, medoids[slot], n_failed = medoids[slot], candidate, 0
            for row in range(n_rows):
                if min(costs[row, former], costs[row, candidate]) <= service.costs[row, 1]:
                    _serve(row, costs, ceilings[row], medoids, service)
