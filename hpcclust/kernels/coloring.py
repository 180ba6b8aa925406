"""Cheap colourings of a graph: node i pays costs[i, colour], and neighbours must differ.

The neighbours of node i are neighbours[offsets[i]:offsets[i + 1]].
"""

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import kernel

GROWING_ROUNDS = 200


@kernel
def remove_conflicts(
    costs: Array,
    offsets: Array,
    neighbours: Array,
    scale: float,
    max_rounds: int,
    fines: Array,
    totals: Array,
    colors: Array,
) -> bool:
    """Fine each edge in conflict more and more, until one of its ends gives way. Returns whether all did.

    Fines start well below `scale`, a typical difference of costs, so the end with less to lose moves first.
    """
    step, n_draws = scale / 64, 0
    for number in range(max_rounds):
        is_proper = True
        for node in range(len(colors)):
            in_conflict = False
            for edge in range(offsets[node], offsets[node + 1]):
                if colors[neighbours[edge]] == colors[node]:
                    fines[edge] += step * (0.5 + uniform(0, n_draws))  # equal fines could go round in circles
                    in_conflict, n_draws = True, n_draws + 1
            if not in_conflict:
                continue
            is_proper = False
            for color in range(len(totals)):
                totals[color] = costs[node, color]
            for edge in range(offsets[node], offsets[node + 1]):
                totals[colors[neighbours[edge]]] += fines[edge] + step
            for color in range(len(totals)):
                if totals[color] < totals[colors[node]]:
                    colors[node] = color
        if is_proper:
            return True
        if number < GROWING_ROUNDS:
            step *= 1.05
    return False


@kernel
def swap_chains(
    costs: Array, offsets: Array, neighbours: Array, tried: Array, chain: Array, colors: Array
) -> None:
    """Improve a proper colouring by exchanging two colours on a connected set of nodes (a Kempe chain)."""
    n_nodes, n_colors = costs.shape
    improved = True
    while improved:
        improved = False
        for node in range(n_nodes):
            for color in range(n_colors):
                tried[node, color] = False
        for node in range(n_nodes):
            for color in range(n_colors):
                if tried[node, color] or not costs[node, color] < costs[node, colors[node]]:
                    continue
                both, before, after = colors[node] + color, 0.0, 0.0
                # Members are marked by complementing their colours.
                chain[0], colors[node], length, place = node, ~colors[node], 1, 0
                while place < length:
                    member, place = chain[place], place + 1
                    own = ~colors[member]
                    before, after = before + costs[member, own], after + costs[member, both - own]
                    tried[member, both - own] = True
                    for edge in range(offsets[member], offsets[member + 1]):
                        other = neighbours[edge]
                        if colors[other] == both - own:
                            chain[length], colors[other], length = other, ~colors[other], length + 1
                pays = after < before * (1 - 1e-12)
                for place in range(length):
                    own = ~colors[chain[place]]
                    colors[chain[place]] = both - own if pays else own
                improved |= pays
