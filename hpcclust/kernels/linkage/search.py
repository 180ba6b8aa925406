"""Nearest neighbours in a k-d tree, for WIDTH neighbouring queries at once.

The queries share one walk and sit in the lanes of the distance tile. With few columns the tree prunes
nearly everything; with many the walk becomes a brute-force scan at the full speed of the tile.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.linkage.tree import COLUMN, LEFT, START, STOP, Tree
from hpcclust.kernels.metrics import MARGIN, SQEUCLIDEAN, WIDTH, raw_tile
from hpcclust.kernels.simd import Vec, fma, lane_bits, load, maximum, minimum, splat, store, where
from hpcclust.kernels.tiles import HEIGHT

GROUP, CAP, LIGHTNESS, PRICE, PARTNER, N_FIELDS = range(6)  # what a packet holds for each query


class Rule(NamedTuple):
    """Who may be a query's partner, and at what price. Queries are the tree's own points, if it is not empty.

    The price is the squared distance, divided by the sum of the two lightnesses if there are any (Ward).
    """

    groups: Array  # per point, as floats; a partner is of another group
    node_groups: Array  # the group of all a node's points, or -1
    caps: Array  # per group, if not empty: the least price seen, beyond which no partner matters
    lightness: Array  # per point: 1 / mass
    node_lightness: Array  # the greatest in a node


class Packet(NamedTuple):
    queries: Array
    panel: Array
    fields: Array
    stack: Array


@inlined
def _box_price(tree: Tree, node: int, panel: Array) -> Vec:
    # The same operations as the tile's, so that rounding cannot lift this above a true distance.
    total = splat(0.0, WIDTH)
    for column in range(tree.points.shape[1]):
        values = load(panel, column * WIDTH, WIDTH)
        gap = values - minimum(maximum(values, tree.lows[node, column]), tree.highs[node, column])
        total = fma(gap, gap, total)
    return total


@inlined
def _may_match(tile: tuple, first: int, rule: Rule, lightness: Vec, best: Vec) -> bool:
    """Whether a tile may hold a price of `best` or less. Few do, and this test needs no division."""
    excess, bar = splat(np.inf, WIDTH), minimum(best, 1e300) * MARGIN
    for place in range(HEIGHT):
        if rule.lightness.size:
            excess = minimum(
                tile[place] - (lightness + rule.lightness[np.uint64(first + place)]) * bar, excess
            )
        else:
            excess = minimum(tile[place] - bar, excess)
    return lane_bits(excess <= 0) != 0


@inlined
def _scan_leaf(
    tree: Tree, node: int, rule: Rule, panel: Array, group: Vec, lightness: Vec, best: Vec, partner: Vec
) -> tuple[Vec, Vec]:
    """The least price so far and the first point that has it. The last tile may run into the next leaf."""
    for first in range(tree.nodes[node, START], tree.nodes[node, STOP], HEIGHT):
        tile = raw_tile(SQEUCLIDEAN, panel, 0, tree.points, tree.picks, first)
        if not _may_match(tile, first, rule, lightness, best):
            continue
        for place in range(HEIGHT):
            point, price = np.uint64(first + place), tile[place]
            if rule.lightness.size:
                price /= lightness + rule.lightness[point]
            price = where(group == rule.groups[point], np.inf, price)
            partner = where(price == best, minimum(partner, first + place), partner)
            partner, best = where(price < best, first + place, partner), minimum(price, best)
    return best, partner


@inlined
def _walk(tree: Tree, rule: Rule, packet: Packet) -> None:
    _, panel, fields, stack = packet
    group, cap = load(fields, GROUP * WIDTH, WIDTH), load(fields, CAP * WIDTH, WIDTH)
    lightness = load(fields, LIGHTNESS * WIDTH, WIDTH)
    best = partner = unseen = splat(np.inf, WIDTH)
    stack[0], height = 0, 1
    while height:
        height -= 1
        node = np.uint32(stack[np.uint64(height)])
        bound = _box_price(tree, node, panel)
        if rule.lightness.size:
            bound /= lightness + rule.node_lightness[node]
        bound = where(group == rule.node_groups[node], np.inf, bound)
        hopeful = where(bound == best, partner - tree.nodes[node, START], best - bound) > 0
        if not lane_bits(hopeful & (bound <= minimum(cap, 1e308))):
            unseen = minimum(bound, unseen)
        elif tree.nodes[node, LEFT]:
            left = tree.nodes[node, LEFT]
            right_first = panel[np.uint64(tree.nodes[node, COLUMN] * WIDTH + WIDTH // 2)] > tree.splits[node]
            stack[np.uint64(height)], stack[np.uint64(height + 1)] = (
                left + 1 - right_first,
                left + right_first,
            )
            height += 2
        else:
            best, partner = _scan_leaf(tree, node, rule, panel, group, lightness, best, partner)
    certain = (best < unseen) | (best <= minimum(cap, 1e308))
    store(fields, PRICE * WIDTH, minimum(best, unseen))
    store(fields, PARTNER * WIDTH, where(certain, partner, -1.0))


@kernel
def find_partners(
    tree: Tree,
    rule: Rule,
    packet: Packet,
    queries: Array,
    start: int,
    stop: int,
    partners: Array,
    prices: Array,
) -> None:
    """For the queries from `start` to `stop` whose partner is -1: the cheapest, and the first on a tie.

    Where a cap makes that needless, the partner stays -1 and the price is a lower bound. Threads may race
    for the caps: any price that one of them stores is a valid cap.
    """
    fields, capped = packet.fields, rule.caps.size > 0
    while start < stop:
        count = 0
        while start < stop and count < WIDTH:
            query = np.uint64(start)
            cap = rule.caps[np.uint32(rule.groups[query])] if capped else np.inf
            packet.queries[np.uint64(count)] = start
            count += (partners[query] < 0) & (prices[query] <= cap)
            start += 1
        if count == 0:
            return
        for lane in range(WIDTH):
            query = np.uint32(packet.queries[np.uint64(min(lane, count - 1))])
            for column in range(queries.shape[1]):
                packet.panel[np.uint64(column * WIDTH + lane)] = queries[query, column]
            fields[GROUP, lane] = rule.groups[query] if capped or rule.lightness.size else -2.0
            fields[CAP, lane] = rule.caps[np.uint32(rule.groups[query])] if capped else np.inf
            fields[LIGHTNESS, lane] = rule.lightness[query] if rule.lightness.size else 0.0
        _walk(tree, rule, packet)
        for lane in range(count):
            query, price = np.uint32(packet.queries[lane]), fields[PRICE, lane]
            partners[query], prices[query] = fields[PARTNER, lane], price
            if capped and fields[PARTNER, lane] >= 0 and price < rule.caps[np.uint32(fields[GROUP, lane])]:
                rule.caps[np.uint32(fields[GROUP, lane])] = price
