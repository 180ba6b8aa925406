"""The three searches as estimators."""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval, StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE, Labeller
from hpcclust.engine.metrics import METRICS
from hpcclust.errors import InputError
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.medoids import MedoidRule, require_apart
from hpcclust.registry import method_name
from hpcclust.swarm.hybrid.ants import Ants
from hpcclust.swarm.hybrid.cuckoo import Cuckoos
from hpcclust.swarm.hybrid.gravity import Gravity
from hpcclust.swarm.islands import Islands, Stops, Voyage
from hpcclust.swarm.kmeans_problem import KMeansProblem
from hpcclust.swarm.medoid_problem import MedoidProblem
from hpcclust.swarm.objective import Problem
from hpcclust.swarm.published.unsquared import rule_labeller
from hpcclust.swarm.published.variants import Published
from hpcclust.swarm.search import Search
from hpcclust.swarm.topology import TOPOLOGIES

PATIENCE = 20  # generations, when no budget is given
MOST_MEMBERS = 1 << 16  # on all islands together
SHARE = [Interval(numbers.Real, 0, 1, closed="both"), None]

_SHARED_PARAMETERS = """
    n_clusters : int
    objective : "kmeans" or "kmedoids"
    metric : str
        For "kmedoids", any metric of `KMedoids`, also "precomputed".
    variant : "hybrid" or "published"
        "published" is the method as its paper has it, with a descent only at the very end.
    n_islands : int
        Populations, whatever the number of ranks.
    population_size : int or None
        Members of an island. Here and below, None is the variant's own default.
    topology : "ring", "torus" or "full"
    migration_interval : int
        Generations after which each island sends its best to its neighbours.
    max_iter : int or None
        The most generations. With `n_iter_` of a timed fit, and its seed, the fit is repeated exactly.
    max_evals : int or None
        The most passes over the rows searched, those of start-up and descents included; see `n_evals_`.
    time_limit : float or None
        Seconds for the whole fit, without compiling. The first generation is always finished.
    target : float or None
        An objective that is good enough.
    patience : int or None
        Stop after so many generations without a relative gain above `tol`. None is 20 if `max_iter`,
        `max_evals` and `time_limit` are all None ("published" has its own stops), and otherwise never.
    tol : float
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.
    ablate : bool
        Switches a hybrid's own operator off, to show what that is worth.
    """


class IslandSearch(CentroidClusterer, MedoidRule):
    """What the three share. It predicts, transforms and scores by the rule of its objective."""

    _hybrid: ClassVar[Callable[..., Search]]
    _parameter_constraints = {
        "n_clusters": COUNT,
        "objective": [StrOptions({"kmeans", "kmedoids"})],
        "metric": [StrOptions(set(METRICS))],
        "variant": [StrOptions({"hybrid", "published"})],
        "n_islands": COUNT,
        "population_size": [*COUNT, None],
        "topology": [StrOptions(set(TOPOLOGIES))],
        "migration_interval": COUNT,
        "max_iter": [*COUNT, None],
        "max_evals": [*COUNT, None],
        "time_limit": [*POSITIVE, None],
        "target": [*NON_NEGATIVE, None],
        "patience": [*COUNT, None],
        "tol": NON_NEGATIVE,
        "random_state": RANDOM_STATE,
        "ablate": ["boolean"],
    }

    inertia_: float
    n_clusters: int
    objective: str
    variant: str
    n_islands: int
    population_size: int | None
    topology: str
    migration_interval: int
    max_iter: int | None
    max_evals: int | None
    time_limit: float | None
    target: float | None
    patience: int | None
    tol: float
    ablate: bool

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("\n    ...\n", _SHARED_PARAMETERS.rstrip(" "))

    def _keep(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def check_settings(self) -> Self:
        super().check_settings()
        if self.objective == "kmeans" and self.metric not in ("euclidean", "sqeuclidean"):
            raise InputError(f"the metric {self.metric} needs objective='kmedoids'; k-means is Euclidean")
        if self.ablate and self.variant == "published":
            raise InputError("ablate applies to variant='hybrid' only")
        for name in ("exploitation", "cycle_length"):
            if self.variant == "hybrid" and getattr(self, name, None) is not None:
                raise InputError(f"{name} applies to variant='published' only")
        if self.n_islands * (self.population_size or 1) > MOST_MEMBERS:
            raise InputError(f"n_islands x population_size is past the limit of {MOST_MEMBERS:,}")
        return self

    def _search(self, data: Dataset, seed: int) -> tuple[Search, Problem]:
        names = self._parameter_constraints.keys() - IslandSearch._parameter_constraints | {"population_size"}
        settings = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.variant == "published":
            metric = self.metric if self.objective == "kmedoids" else None
            published = Published(
                method_name(self), data, self.n_clusters, metric, seed, self.max_evals, **settings
            )
            return published.search, published
        problem: KMeansProblem | MedoidProblem
        if self.objective == "kmeans":
            problem = KMeansProblem(data, self.n_clusters, seed, counts_evals=self.max_evals is not None)
        else:
            problem = MedoidProblem(data, self.n_clusters, self.metric, seed)
        return self._hybrid(problem.objective, ablate=self.ablate, **settings), problem

    def _stops(self, problem: Problem) -> Stops:
        has_budget = self.max_iter or self.max_evals or self.time_limit
        patience = self.patience or (None if has_budget or self.variant == "published" else PATIENCE)
        target = self.target or 0.0  # nothing is better than 0
        if self.n_clusters == 1 and (self.objective, self.variant) == ("kmeans", "hybrid"):
            target = math.inf  # the first descent finds the mean
        budgets = self.max_iter, self.max_evals, self.time_limit
        stops = Stops(*budgets, target, patience, self.tol, problem.refining_seconds)
        return problem.stops(stops) if isinstance(problem, Published) else stops

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        searching = stage.child("search")  # made first, since the time limit runs on its clock
        require_distinct(data, self.n_clusters)
        search, problem = self._search(data, seed)
        islands = Islands(search, seed, self.n_islands, self.topology, self.migration_interval)
        voyage = Voyage(
            **stage.once("search", lambda _: islands.run(searching, self._stops(problem))._asdict())
        )
        self.__dict__.update(problem.refine(voyage.solutions, voyage.n_iter, stage.child("refining")))
        self.n_iter_, self.n_evals_, self.history_ = voyage.n_iter, voyage.n_evals, voyage.history
        self.converged_, self.stopped_by_ = voyage.converged, voyage.stopped_by
        self.notes_ += problem.notes + voyage.notes
        if self.objective == "kmedoids" and self.inertia_ == 0:
            require_apart(self._medoids())
        if isinstance(problem, Published):
            self.n_evals_ += problem.n_evals
        if isinstance(problem, KMeansProblem):
            return problem.labeller_for(self.cluster_centers_)
        return self._labeller(data)

    @property
    def _rule(self) -> Any:
        return CentroidClusterer if self.objective == "kmeans" else MedoidRule

    def _labeller(self, data: Dataset) -> Labeller:
        if hasattr(self, "rule_"):  # the published ant colony's own objective
            return rule_labeller(self.rule_)
        return self._rule._labeller(self, data)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        return inspect.unwrap(self._rule.transform)(self, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the k-means or k-medoids objective of the fitted centres over all rows of X."""
        return self._rule.score(self, X, y, sample_weight)


class AntColony(IslandSearch):
    """Ants follow pheromone trails to the sites of good centres, and the best ants search nearby.

    Parameters
    ----------
    ...
    evaporation : float or None
        The share of every trail that a generation takes away.
    exploitation : float or None
        For "published": q0, the probability that a row takes the label with its strongest trail.
    """

    _hybrid = Ants
    _parameter_constraints = {
        **IslandSearch._parameter_constraints,
        "evaporation": SHARE,
        "exploitation": SHARE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        objective: str = "kmeans",
        metric: str = "euclidean",
        variant: str = "hybrid",
        n_islands: int = 4,
        population_size: int | None = None,
        topology: str = "ring",
        migration_interval: int = 4,
        max_iter: int | None = None,
        max_evals: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        patience: int | None = None,
        tol: float = 1e-5,
        random_state: Any = None,
        ablate: bool = False,
        evaporation: float | None = None,
        exploitation: float | None = None,
    ) -> None:
        self._keep(locals())


class CuckooSearch(IslandSearch):
    """Lévy flights move centres, and nests that are discovered are rebuilt from others.

    Parameters
    ----------
    ...
    discovery : float or None
        Pa, the probability that a nest is discovered.
    levy_exponent : float or None
        From 0.3 to below 2. The lower, the more long flights.
    """

    _hybrid = Cuckoos
    _parameter_constraints = {
        **IslandSearch._parameter_constraints,
        "discovery": SHARE,
        "levy_exponent": [Interval(numbers.Real, 0.3, 2, closed="left"), None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        objective: str = "kmeans",
        metric: str = "euclidean",
        variant: str = "hybrid",
        n_islands: int = 4,
        population_size: int | None = None,
        topology: str = "ring",
        migration_interval: int = 4,
        max_iter: int | None = None,
        max_evals: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        patience: int | None = None,
        tol: float = 1e-5,
        random_state: Any = None,
        ablate: bool = False,
        discovery: float | None = None,
        levy_exponent: float | None = None,
    ) -> None:
        self._keep(locals())


class GravitationalSearch(IslandSearch):
    """Good solutions are heavy and pull the others' centres towards their own; the best are cloned.

    Parameters
    ----------
    ...
    gravity : float or None
        G0, the strength of attraction when a cycle begins.
    cycle_length : int or None
        For "published": T, the generations over which G and the elite shrink.
    adaptive : bool
        Adaptive attenuation and clonal selection, as in A2F-GSA. False is plain GSA.
    """

    _hybrid = Gravity
    _parameter_constraints = {
        **IslandSearch._parameter_constraints,
        "gravity": [*POSITIVE, None],
        "cycle_length": [*COUNT, None],
        "adaptive": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        objective: str = "kmeans",
        metric: str = "euclidean",
        variant: str = "hybrid",
        n_islands: int = 4,
        population_size: int | None = None,
        topology: str = "ring",
        migration_interval: int = 4,
        max_iter: int | None = None,
        max_evals: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        patience: int | None = None,
        tol: float = 1e-5,
        random_state: Any = None,
        ablate: bool = False,
        gravity: float | None = None,
        cycle_length: int | None = None,
        adaptive: bool = True,
    ) -> None:
        self._keep(locals())
