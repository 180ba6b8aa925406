"""A search as an estimator: its settings, and the way from a Dataset through the islands to a model."""

import dataclasses
import inspect
import math
import numbers
from typing import Any, ClassVar, Self, dataclass_transform

from sklearn.utils._param_validation import Interval, StrOptions

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import COUNT, NON_NEGATIVE, POSITIVE, RANDOM_STATE, Labeller
from hpcclust.engine.metrics import METRICS
from hpcclust.errors import InputError
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.partition.medoids import MedoidRule
from hpcclust.swarm.hybrid.population import Population
from hpcclust.swarm.islands import Islands, Stops, Voyage
from hpcclust.swarm.means.problem import KMeansProblem
from hpcclust.swarm.medoids.problem import MedoidProblem
from hpcclust.swarm.objective import PLENTY, Problem
from hpcclust.swarm.published.unsquared import rule_labeller
from hpcclust.swarm.published.variants import Published
from hpcclust.swarm.search import Search
from hpcclust.swarm.topology import TOPOLOGIES

MOST_MEMBERS = 1 << 16  # on all islands together
SHARE = [Interval(numbers.Real, 0, 1, closed="both"), None]


@dataclass_transform(eq_default=False, kw_only_default=True)
class _Settings:
    """The annotated attributes of a subclass are its parameters, after those that it inherits."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclasses.dataclass(cls, eq=False, repr=False, kw_only=True)


class IslandSearch(CentroidClusterer, MedoidRule, _Settings):
    """A search on islands. It predicts, transforms and scores by the rule of its objective.

    Parameters
    ----------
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
        The most passes over the rows, those of seeding, descents and refining included; see `n_evals_`.
    time_limit : float or None
        Seconds for the whole fit, without compiling.
    target : float or None
        An objective that is good enough.
    patience : int or None
        Stop after so many generations without a relative gain above `tol`. None is never, unless
        `max_iter`, `max_evals` and `time_limit` are all None too: then the search stops by itself.
    tol : float
    random_state : int, Generator, RandomState or None
        The seed that was used is kept in `seed_`.
    ablate : bool
        Switches a hybrid's own operator off, to show what that is worth.
    """

    n_clusters: int = dataclasses.field(default=8, kw_only=False)
    objective: str = "kmeans"
    metric: str = "euclidean"
    variant: str = "hybrid"
    n_islands: int = 4
    population_size: int | None = None
    topology: str = "ring"
    migration_interval: int = 4
    max_iter: int | None = None
    max_evals: int | None = None
    time_limit: float | None = None
    target: float | None = None
    patience: int | None = None
    tol: float = 1e-5
    random_state: Any = None
    ablate: bool = False

    # The dataclasses of the two variants. Each is given those settings that it has a field for.
    hybrid: ClassVar[type[Population]]
    published: ClassVar[Any] = None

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

    def __init_subclass__(cls, **options: Any) -> None:
        shared = (IslandSearch.__doc__ or "").partition("-\n")[2].rstrip()
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("-\n", f"-\n{shared}\n", 1)
        super().__init_subclass__(**options)

    def check_settings(self) -> Self:
        super().check_settings()
        if self.objective == "kmeans" and self.metric not in ("euclidean", "sqeuclidean"):
            raise InputError(f"the metric {self.metric} needs objective='kmedoids'; k-means is Euclidean")
        if not getattr(self, self.variant):
            raise InputError(f"{type(self).__name__} has no variant={self.variant!r}")
        other = "hybrid" if self.variant == "published" else "published"
        for name in self._settings(other).keys() - self._settings(self.variant):
            raise InputError(f"{name} applies to variant={other!r} only")
        if self.n_islands * (self.population_size or 1) > MOST_MEMBERS:
            raise InputError(f"n_islands x population_size is past the limit of {MOST_MEMBERS:,}")
        return self

    def _settings(self, variant: str) -> dict[str, Any]:
        """Those that a variant takes, unless they are left to it. Its first field is what it searches."""
        kind = getattr(self, variant)
        given = {
            it.name: getattr(self, it.name, None) for it in (dataclasses.fields(kind)[1:] if kind else ())
        }
        given["ablate"] = given.get("ablate") or None
        return {name: value for name, value in given.items() if value is not None}

    def _search(self, data: Dataset, seed: int) -> tuple[Search, Problem]:
        k, settings = self.n_clusters, self._settings(self.variant)
        metric = self.metric if self.objective == "kmedoids" else None
        if self.variant == "published":
            published = Published(self.published, data, k, metric, seed, **settings)
            return published.search, published
        problem = MedoidProblem(data, k, metric, seed) if metric else KMeansProblem(data, k, seed)
        return problem.searched_by(self.hybrid, **settings), problem

    def _stops(self, search: Search, problem: Problem) -> Stops:
        max_iter, patience = self.max_iter, self.patience
        if not (max_iter or self.max_evals or self.time_limit or patience):
            max_iter, patience = search.usual_stops
        target = self.target or 0.0  # nothing is better than 0
        if self.n_clusters == 1 and (self.objective, self.variant) == ("kmeans", "hybrid"):
            target = math.inf  # the first descent finds the mean
        max_evals = self.max_evals and self.max_evals - min(self.max_evals // 10, problem.refining_evals)
        return Stops(
            max_iter, max_evals, self.time_limit, target, patience, self.tol, problem.refining_seconds
        )

    def _fit(self, data: Dataset, stage: Stage, seed: int) -> Labeller:
        searching = stage.child("search")  # made first, since the time limit runs on its clock
        require_distinct(data, self.n_clusters)
        search, problem = self._search(data, seed)
        islands = Islands(search, seed, self.n_islands, self.topology, self.migration_interval)
        stops = self._stops(search, problem)
        voyage = Voyage(**stage.once("search", lambda _: islands.run(searching, stops)._asdict()))
        allowance = self.max_evals - voyage.n_evals if self.max_evals else PLENTY
        refined = problem.refine(voyage.solutions, voyage.n_iter, allowance, stage.child("refining"))
        self.__dict__.update(refined.attributes)
        self.n_iter_, self.n_evals_ = voyage.n_iter, voyage.n_evals + refined.n_evals
        self.converged_, self.stopped_by_, self.history_ = voyage.converged, voyage.stopped_by, voyage.history
        self.notes_ += problem.notes + voyage.notes
        return refined.labeller or self._labeller(data)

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
