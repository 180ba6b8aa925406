"""The island searches for problems other than clustering."""

import logging
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils._param_validation import (
    Interval,
    InvalidParameterError,
    StrOptions,
    validate_parameter_constraints,
)

from hpcclust.arrays import Array
from hpcclust.engine.driver import Stage, unwatched
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE
from hpcclust.errors import InputError
from hpcclust.parallel.streams import agree_on_seed
from hpcclust.parallel.team import Team
from hpcclust.parallel.world import team_for
from hpcclust.swarm.islands import Islands, Stops
from hpcclust.swarm.published.cuckoo import N_NESTS, PublishedCuckoo
from hpcclust.swarm.published.gravity import PublishedGravity, evaluations_per_generation
from hpcclust.swarm.published.landscape import UserFunction
from hpcclust.swarm.search import Search
from hpcclust.swarm.topology import TOPOLOGIES
from hpcclust.swarm.tours.cities import Cities
from hpcclust.swarm.tours.colonies import AntSystem, MaxMin

log = logging.getLogger("hpcclust")

N_AGENTS, GENERATIONS = 50, 1000  # Rashedi's
FEWEST_AGENTS = 10
TOUR_PATIENCE = 300

_CONSTRAINTS = {
    "method": [StrOptions({"gsa", "a2f-gsa", "cuckoo"})],
    "deposit": [StrOptions({"max-min", "cycle", "density", "quantity"})],
    "local_search": [StrOptions({"2-opt", "3-opt"}), None],
    "topology": [StrOptions(set(TOPOLOGIES))],
    "random_state": RANDOM_STATE,
    "batched": ["boolean"],
    "target": [Interval(numbers.Real, None, None, closed="neither"), None],
    "alpha": NON_NEGATIVE,
    "beta": [Interval(numbers.Real, 0, 100, closed="both"), None],
    "evaporation": [Interval(numbers.Real, 0, 1, closed="right"), None],
    "discovery": [Interval(numbers.Real, 0, 1, closed="both")],
    "levy_exponent": [Interval(numbers.Real, 0.3, 2, closed="left")],
    **dict.fromkeys(("time_limit", "gravity"), [*POSITIVE, None]),
    **dict.fromkeys(("n_islands", "migration_interval"), COUNT),
    **dict.fromkeys(
        ("max_evals", "max_iter", "patience", "population_size", "cycle_length", "n_ants", "n_candidates"),
        [*COUNT, None],
    ),
}
_STOP_MESSAGES = {
    "max_iter": "did the generations asked for",
    "max_evals": "used the evaluations allowed",
    "time_limit": "reached the time limit",
    "target": "reached the target",
    "patience": "stopped improving",
}


def minimize(
    f: Callable[[Array], Any],
    bounds: Any,
    method: str = "a2f-gsa",
    max_evals: int | None = None,
    random_state: Any = None,
    *,
    max_iter: int | None = None,
    time_limit: float | None = None,
    target: float | None = None,
    patience: int | None = None,
    batched: bool = False,
    population_size: int | None = None,
    gravity: float | None = None,
    cycle_length: int | None = None,
    discovery: float = 0.25,
    levy_exponent: float = 1.5,
    n_islands: int = 1,
    topology: str = "ring",
    migration_interval: int = 50,
    comm: Any = None,
) -> OptimizeResult:
    """The least value of a function in a box, as `x`, `fun`, `nfev`, `nit`, `message`, `seed`, `history`.

    Parameters
    ----------
    f : function from a point to a number
        With `batched`, from one point a row to their numbers. NaN counts as infinity.
    bounds : one (low, high) pair for each coordinate, or scipy.optimize.Bounds
    method : "a2f-gsa", "gsa" or "cuckoo"
    max_evals, max_iter, time_limit, target, patience
        Stop at so many points evaluated (never more), generations or seconds, at a value this low, or after
        so many generations without a gain. Without any of the first three, `max_iter` is 1000.
    population_size : int
        On each island; by default 25 nests or 50 agents, but down to 10 agents under a small `max_evals`.
    gravity : float
        G0, in the units of the bounds. By default it is 100 in a box mapped to [-100, 100].
    cycle_length : int
        T, the generations over which G and the elite shrink. By default, those that `max_evals` and
        `max_iter` allow, or else 1000. The result has the length used.
    discovery, levy_exponent : float
        The cuckoos' Pa and lambda.
    n_islands, topology, migration_interval
        Populations, and how ("ring", "torus" or "full") and how often they exchange their best.
    comm : mpi4py communicator
        Makes the call collective and shares out the islands. The result does not depend on it.
    """
    stage, settings = _begin("minimize", locals())
    with stage.run.team.together():
        landscape = UserFunction(f, bounds, batched)
    stage.run.team.require_same((landscape.low.tolist(), landscape.high.tolist()), "the bounds")
    if not (max_evals or max_iter or time_limit):
        settings["max_iter"] = GENERATIONS
    search: Search
    if method == "cuckoo":
        search = PublishedCuckoo(landscape, population_size or N_NESTS, discovery, levy_exponent)
    else:
        n_agents, adaptive = population_size or _agents_for(max_evals, n_islands), method == "a2f-gsa"
        affordable = max_evals and -(
            -max_evals // (n_islands * evaluations_per_generation(n_agents, adaptive))
        )
        cycle_length = cycle_length or min(filter(None, (max_iter, affordable)), default=GENERATIONS)
        search = PublishedGravity(landscape, n_agents, cycle_length, adaptive, gravity)
    x, fun, report = _run(search, stage, settings)
    if fun == np.inf:
        raise InputError(f"f was NaN or infinite at all {report['nfev']} points tried")
    return OptimizeResult(x=x, fun=fun, cycle_length=cycle_length, **report)


def ant_system(
    distances: Any,
    time_limit: float | None = None,
    random_state: Any = None,
    *,
    max_iter: int | None = None,
    max_evals: int | None = None,
    target: float | None = None,
    patience: int | None = None,
    deposit: str = "max-min",
    local_search: str | None = "3-opt",
    n_ants: int | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    evaporation: float | None = None,
    n_candidates: int | None = 20,
    n_islands: int = 4,
    topology: str = "ring",
    migration_interval: int = 100,
    comm: Any = None,
) -> OptimizeResult:
    """A short closed tour, as `tour` (from city 0), `length`, `nfev`, `nit`, `message`, `seed`, `history`.

    Parameters
    ----------
    distances : square matrix, which may be asymmetric, or SciPy's condensed form
    time_limit, max_iter, max_evals, target, patience
        Stop at so many seconds, generations or tours, at a length this short, or after so many generations
        without a gain. Without any of the first three, `patience` is 300.
    deposit : "max-min", "cycle", "density" or "quantity"
    local_search : "3-opt", "2-opt" or None
        Applied to every ant's tour.
    n_ants : int
        On each island; by default 25 with local search, otherwise one for each city.
    alpha, beta, evaporation : float
        The powers of trail and of nearness, and the share of a trail lost in an update. By default as in
        the deposit's paper.
    n_candidates : int or None
        Ants and local search consider so many nearest cities. None means all.
    n_islands, topology, migration_interval, comm
        As for `minimize`.
    """
    stage, settings = _begin("ant_system", locals())
    with stage.run.team.together():
        cities = Cities(distances, n_candidates)
        if local_search == "2-opt" and not cities.is_symmetric:
            raise InputError("2-opt reverses part of a tour, so it needs symmetric distances; use 3-opt")
    stage.run.team.require_same(cities.checksum(), "the checksum of the distances")
    if not (max_evals or max_iter or time_limit):
        settings["patience"] = patience or TOUR_PATIENCE
    n_ants = n_ants or (25 if local_search else cities.count)
    search: Search
    if deposit == "max-min":
        evaporation = evaporation or (0.2 if local_search else 0.02)
        search = MaxMin(cities, n_ants, alpha, 2 if beta is None else beta, evaporation, local_search)
    else:
        evaporation = evaporation or (0.5 if deposit == "cycle" else 0.01)
        search = AntSystem(
            cities, n_ants, alpha, 5 if beta is None else beta, evaporation, local_search, deposit
        )
    tour, length, report = _run(search, stage, settings)
    return OptimizeResult(tour=np.roll(tour, -tour.argmin()).astype(np.intp), length=length, **report)


def _agents_for(max_evals: int | None, n_islands: int) -> int:
    """In a short run G fades before the swarm arrives, so a small budget goes to fewer agents instead."""
    if max_evals is None:
        return N_AGENTS
    return min(max(max_evals // (n_islands * GENERATIONS), FEWEST_AGENTS), N_AGENTS)


def _begin(caller: str, arguments: dict[str, Any]) -> tuple[Stage, dict[str, Any]]:
    """Collective. A stage, whose clock starts here, and the checked settings with their seed."""
    team = Team() if arguments["comm"] is None else team_for(arguments["comm"])
    stage = unwatched(team)
    settings = {name: value for name, value in arguments.items() if name in _CONSTRAINTS}
    with team.together():
        try:
            validate_parameter_constraints(_CONSTRAINTS, settings, caller)
        except InvalidParameterError as error:
            raise InputError(str(error)) from None
    settings["seed"] = agree_on_seed(settings.pop("random_state"), team)
    team.require_same(settings, "the settings")
    return stage, settings


def _run(search: Search, stage: Stage, settings: dict[str, Any]) -> tuple[Array, float, dict[str, Any]]:
    """The best solution, its value, and the rest of a result."""
    layout = (settings[name] for name in ("seed", "n_islands", "topology", "migration_interval"))
    voyage = Islands(search, *layout).run(stage, Stops(**{name: settings[name] for name in _STOP_MESSAGES}))
    if stage.run.team.rank == 0:
        for note in voyage.notes:
            log.warning(note)
    report = {
        "nfev": voyage.n_evals,
        "nit": voyage.n_iter,
        "success": settings["target"] is None or voyage.stopped_by == "target",
        "message": _STOP_MESSAGES[voyage.stopped_by],
        "seed": settings["seed"],
        "history": voyage.history,
    }
    return voyage.solutions[0], float(voyage.values[0]), report
