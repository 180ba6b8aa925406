"""Trying a change to a partition, and keeping or undoing it."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.descent.layout import EFFORT, PASSES, STRIPE, Partition, Points, Scratch
from hpcclust.kernels.descent.passes import hartigan_pass, place, recount, value_of
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import load, store

BETTER = 1 - 1e-10  # a value must fall below this share to be more than rounding
SETTLED = 1e-9  # the relative gain of a pass that ends a descent
HOPE = 4  # a descent is given up when so many more passes like its last would not reach the goal
MOST_PASSES = 1000
MOST_CONTENDERS = 6  # a jump takes the least useful of up to so many centres
HOP_SHARE = 0.3  # of the jumps, those that land in or beside the centre's own cluster
DRAWS_PER_JUMP = 1 << 24


class Trials(NamedTuple):
    points: Points
    partition: Partition
    scratch: Scratch
    kept_words: Array  # the partition to return to
    kept_costs: Array  # a view of them
    running_costs: Array  # of the rows, for drawing badly served ones
    losses: Array  # what removing each centre would cost
    places: Array  # a proposal: centers[i] goes to places[i]
    centers: Array


@inlined
def _copy(source: Array, target: Array, scratch: Scratch) -> None:
    for first in range(0, len(source), STRIPE):
        store(target, first, load(source, first, STRIPE))
    scratch.spent[EFFORT] += len(source) // 3


@kernel
def attempt(trials: Trials, count: int, goal: float, allowance: int, quota: int) -> bool:
    """Descend from the proposal's first `count` centres. Stay if that beats `goal`, otherwise go back.

    A descent that is past its goal is cut off at the quota, as a later one can finish it.
    """
    points, partition, scratch = trials.points, trials.partition, trials.scratch
    goal *= BETTER
    place(points, partition, scratch, trials.places[:count], trials.centers)
    value = value_of(partition)
    for _ in range(min(MOST_PASSES, allowance - scratch.spent[PASSES])):
        hartigan_pass(points, partition, scratch)
        gain = value - value_of(partition)
        value -= gain
        if not gain > SETTLED * abs(value) or value - HOPE * gain > goal:
            break
        if value < goal and scratch.spent[EFFORT] >= quota:
            break
    if (value < goal or goal == np.inf) and recount(points, partition, scratch, trials.kept_costs) < goal:
        _copy(partition.words, trials.kept_words, scratch)
        return True
    _copy(trials.kept_words, partition.words, scratch)
    return False


@inlined
def _tally(trials: Trials) -> None:
    partition, weights = trials.partition, trials.points.weights
    for cluster in range(len(trials.losses)):
        trials.losses[cluster] = 0
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * partition.near[row]
        trials.running_costs[row] = total
        trials.losses[partition.labels[row]] += weights[row] * (partition.far[row] - partition.near[row])
    trials.scratch.spent[EFFORT] += 5 * len(weights)


@inlined
def _pick_idle_centre(trials: Trials, first: int, key: int, draw: int) -> int:
    """Brings a little-used one of places[first:] to the front of them, and returns it."""
    places, picked = trials.places, -1
    for contender in range(1 + int(uniform(key, draw) * MOST_CONTENDERS)):
        other = first + int(uniform(key, draw + 1 + contender) * (len(places) - first))
        if picked < 0 or trials.losses[places[other]] < trials.losses[places[picked]]:
            picked = other
    places[first], places[picked] = places[picked], places[first]
    return places[first]


@inlined
def _pick_landing(trials: Trials, cluster: int, key: int, draw: int) -> int:
    labels, rivals, running_costs = trials.partition.labels, trials.partition.rivals, trials.running_costs
    if uniform(key, draw) < HOP_SHARE:
        for tried in range(4 * len(trials.places)):
            row = int(uniform(key, draw + 2 + tried) * len(labels))
            if labels[row] == cluster or rivals[row] == cluster:
                return row
    low, high, cost = 0, len(labels) - 1, uniform(key, draw + 1) * running_costs[-1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if running_costs[middle] < cost else (low, middle)
    return low


@kernel
def jump(trials: Trials, counts: Array, key: int, allowance: int, quota: int) -> None:
    """For each count, attempt to move so many of the less useful centres to rows drawn by their cost."""
    rows, spent = trials.points.rows, trials.scratch.spent
    draw, has_moved = 0, True
    for count in counts:
        if spent[PASSES] >= allowance or spent[EFFORT] >= quota:
            return
        if has_moved:
            _tally(trials)
        for cluster in range(len(trials.places)):
            trials.places[cluster] = cluster
        for i in range(count):
            cluster = _pick_idle_centre(trials, i, key, draw)
            row = _pick_landing(trials, cluster, key, draw + MOST_CONTENDERS + 1)
            draw += DRAWS_PER_JUMP
            for column in range(rows.shape[1]):
                trials.centers[i, column] = rows[row, column]
        has_moved = attempt(trials, count, value_of(trials.partition), allowance, quota)
