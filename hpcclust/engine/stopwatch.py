"""Where the time of a fit went."""

import time

import numpy as np

from hpcclust.data.stream import ReadClock
from hpcclust.kernels.cache import compile_clock
from hpcclust.parallel.team import Team


class Stopwatch:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._started = self._clocks()

    def _clocks(self) -> np.ndarray:
        return np.array(
            [time.perf_counter(), compile_clock.seconds, self._team.traffic.seconds, ReadClock.seconds]
        )

    def read(self, reading: float) -> dict[str, float]:
        """Collective. Seconds so far, averaged over the ranks.

        The rank that spent least in collectives waited for nobody, so its time is the cost of
        communicating, and what the others spent beyond that is waiting.
        """
        team = self._team
        elapsed, compiling, in_collectives, streaming = self._clocks() - self._started
        communicating = team.allreduce(np.array([in_collectives]), "min")[0]
        parts = {
            "reading": reading + streaming,
            "compiling": compiling,
            "computing": elapsed - compiling - in_collectives - streaming,
            "communicating": communicating,
            "waiting": in_collectives - communicating,
        }
        means = team.allreduce(np.array(list(parts.values()))) / team.size
        return dict(zip(parts, means.tolist(), strict=True))
