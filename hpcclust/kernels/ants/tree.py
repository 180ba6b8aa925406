"""AntTree: ants that climb over each other and hold on where they fit.

Node n, after the n ants, is the support. A node's children are `first_child[node]` and its `siblings`.
"""

from hpcclust.arrays import Array
from hpcclust.kernels.ants.dice import one_of
from hpcclust.kernels.jit import inlined, kernel

NOBODY = -1
# After each failure an ant needs less similarity to follow, and less dissimilarity to branch off.
FOLLOW_DECAY = 0.95
BRANCH_GROWTH = 0.1
CROSSING = 0.7  # the similarity at which those two thresholds meet


@inlined
def _neighbour(tree: tuple, node: int, n_children: int, dice: Array) -> int:
    """A node's parent or one of its children, at random."""
    parents, first_child, siblings = tree
    skipped = one_of(dice, n_children + 1)
    if skipped == n_children:
        return parents[node]
    child = first_child[node]
    for _ in range(skipped):
        child = siblings[child]
    return child


@kernel
def grow_tree(
    distances: Array, reach: float, queue: Array, limits: tuple, tree: tuple, roots: Array, dice: Array
) -> int:
    """Each ant of `queue` moves until it is attached or out of moves. Returns the most moves that one made.

    roots[ant] becomes its ancestor on the support. Similarity falls with distance, to CROSSING at `reach`.
    """
    parents, first_child, siblings = tree
    max_children, max_moves = limits
    support, slope, most_moves = len(queue), (1 - CROSSING) / reach, 0
    for ant in queue:
        node, follow_from, branch_below = support, 1.0, 0.0
        for move in range(max_moves):
            most_moves = max(most_moves, move + 1)
            closest, similarity, n_children = NOBODY, -1.0, 0
            child = first_child[node]
            while child != NOBODY:
                candidate = max(0.0, 1 - slope * distances[ant, child])
                if candidate > similarity:
                    closest, similarity = child, candidate
                child, n_children = siblings[child], n_children + 1

            if node == support:
                if similarity >= follow_from:
                    node = closest
                    continue
                fits = similarity < min(branch_below, CROSSING)
            elif 1 - slope * distances[ant, node] < follow_from:
                node = _neighbour(tree, node, n_children, dice)
                continue
            else:
                fits = similarity < branch_below and n_children < max_children
            if fits:
                parents[ant], siblings[ant], first_child[node] = node, first_child[node], ant
                roots[ant] = ant if node == support else roots[node]
                break
            follow_from, branch_below = follow_from * FOLLOW_DECAY, branch_below + BRANCH_GROWTH
            if node != support:
                node = _neighbour(tree, node, n_children, dice)
    return most_moves
