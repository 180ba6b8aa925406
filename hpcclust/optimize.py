"""The package's searches for other problems: a function in a box, and the travelling salesman."""

from hpcclust.swarm.functions import FUNCTIONS, ClassicalFunction
from hpcclust.swarm.solvers import ant_system, minimize

__all__ = ["FUNCTIONS", "ClassicalFunction", "ant_system", "minimize"]
