"""AntClust: ants that meet in pairs, and accept or reject each other by smell."""

from typing import NamedTuple

from hpcclust.arrays import Array
from hpcclust.kernels.ants.dice import one_of
from hpcclust.kernels.jit import inlined, kernel

NO_NEST = -1
LEARNING_RATE = 0.2
STRICTEST = 0.6  # or ants that meet little but their own kind would reject half of it


class Ants(NamedTuple):
    nests: Array
    sensed_size: Array  # M: how often it meets nestmates
    integration: Array  # M+: how well they accept it
    # The similarities that it has met, from which its template comes.
    total: Array
    count: Array
    greatest: Array


@inlined
def _learn(ants: Ants, ant: int, similarity: float) -> float:
    """The ant's template, the least similarity that it accepts, after one more meeting."""
    ants.total[ant] += similarity
    ants.count[ant] += 1
    ants.greatest[ant] = max(ants.greatest[ant], similarity)
    return min((ants.total[ant] / ants.count[ant] + ants.greatest[ant]) / 2, STRICTEST)


@inlined
def _nudge(feelings: Array, first: int, second: int, target: float) -> None:
    feelings[first] += LEARNING_RATE * (target - feelings[first])
    feelings[second] += LEARNING_RATE * (target - feelings[second])


@kernel
def hold_meetings(
    distances: Array, horizon: float, ants: Ants, n_meetings: int, only_learn: bool, dice: Array
) -> None:
    """Random pairs meet. Their similarity falls with distance, to 0 at `horizon`."""
    nests, n_ants = ants.nests, len(ants.nests)
    for meeting in range(n_meetings):
        first = meeting * n_ants // n_meetings if only_learn else one_of(dice, n_ants)
        second = first + 1 + one_of(dice, n_ants - 1)
        second -= n_ants * (second >= n_ants)
        similarity = max(0.0, 1 - distances[first, second] / horizon)
        template = max(_learn(ants, first, similarity), _learn(ants, second, similarity))
        if only_learn:
            continue
        accepted = similarity > 0 and similarity >= template
        if nests[first] == NO_NEST or nests[second] == NO_NEST:
            if accepted:
                nest = max(nests[first], nests[second])
                # The position in the random stream is a name that no other nest has had.
                nests[first] = nests[second] = dice[1] if nest == NO_NEST else nest
        elif nests[first] == nests[second]:
            _nudge(ants.sensed_size, first, second, 1.0)
            _nudge(ants.integration, first, second, 1.0 if accepted else 0.0)
            if not accepted:
                outcast = first if ants.integration[first] < ants.integration[second] else second
                nests[outcast], ants.sensed_size[outcast], ants.integration[outcast] = NO_NEST, 0.0, 0.0
        elif accepted:
            _nudge(ants.sensed_size, first, second, 0.0)
            if ants.sensed_size[first] < ants.sensed_size[second]:
                nests[first] = nests[second]
            else:
                nests[second] = nests[first]
