"""From the settings of KMeans to a variant, its fit and its rule for new rows."""

from typing import Any

import numpy as np

from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import require_distinct
from hpcclust.data.sample import label_counts
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import Labeller
from hpcclust.engine.labelled import stored_labels
from hpcclust.errors import InputError
from hpcclust.partition.starts import adopt_run, count_runs
from hpcclust.partition.variants.descent import UNSUPERVISED, Variant, at_centers, usual_runs
from hpcclust.partition.variants.geometry import Geometry
from hpcclust.partition.variants.links import Links, check_pairs
from hpcclust.partition.variants.medians import Medians
from hpcclust.partition.variants.spherical import Spherical, unit_rows
from hpcclust.partition.variants.supervision import Supervision, check_known, known_checksum

GEOMETRIES = {"euclidean": Geometry, "sqeuclidean": Geometry, "manhattan": Medians, "cosine": Spherical}


def _space(model: Any, data: Dataset) -> Dataset:
    return unit_rows(data) if model.metric == "cosine" else data


def _variant(model: Any, trim: float, supervision: Supervision = UNSUPERVISED) -> Variant:
    return Variant(GEOMETRIES[model.metric], model.n_clusters, model.max_iter, model.tol, trim, supervision)


def _supervision(model: Any, known: Any, data: Dataset, space: Dataset, stage: Stage) -> Supervision:
    with data.team.together():
        must, cannot = (
            check_pairs(getattr(model, name), name, data.n_rows) for name in ("must_link", "cannot_link")
        )
        if known is not None or model.supervision:
            known = check_known(known, data, model.n_clusters)
    if known is not None:
        checksum = known_checksum(known, data)
        if stage.once("known labels", lambda _: checksum) != checksum:
            raise InputError("the checkpoint belongs to other known labels")
    pinned, links = model.supervision != "seeded", None
    if must.size or cannot.size:
        if data.description.get("dropped"):
            raise InputError("pairs name rows by number, so they cannot be used once rows have been dropped")
        links = Links(space, must, cannot, known if pinned else None, model.n_clusters)
    return UNSUPERVISED if known is None and links is None else Supervision(data.start, known, pinned, links)


def _n_runs(model: Any, has_labels: bool) -> int:
    is_plain = model.metric != "manhattan" and not model.trim and model.cannot_link is None
    is_spread = isinstance(model.init, str) and model.init == "k-means++"
    usual = 1 if is_spread and (has_labels or is_plain) else usual_runs(model.n_clusters)
    return usual if model.n_init == "auto" else model.n_init


def fit(model: Any, known: Any, data: Dataset, stage: Stage, seed: int) -> Labeller:
    space = _space(model, data)
    require_distinct(space, model.n_clusters)
    variant = _variant(model, model.trim, _supervision(model, known, data, space, stage))
    n_runs = count_runs(model.init, _n_runs(model, known is not None))
    best = variant.fit(space, stage, model.init, n_runs, seed)
    adopt_run(model, best)
    if model.trim:
        model.outlier_cost_ = best["limit"]
    labels = space.per_row(variant.assign(space, best, settled=True).labels, np.int32)
    sizes = label_counts(labels, model.n_clusters, data.team)
    if model.trim:
        model.notes_.append(f"{data.n_rows - sizes.sum():,} rows were trimmed as outliers, and have label -1")
    if n_empty := np.count_nonzero(sizes == 0):
        model.notes_.append(f"{n_empty} of the {model.n_clusters} clusters are empty")
    return stored_labels(data, labels)


def labeller(model: Any, data: Dataset) -> Labeller:
    """The nearest centre, or -1 beyond the cost at which the fit trimmed."""
    space = _space(model, data)
    state = at_centers(model.cluster_centers_, getattr(model, "outlier_cost_", np.inf))
    labels = _variant(model, 0).assign(space, state).labels
    return labels if space is data else stored_labels(data, space.per_row(labels, np.int32))


def objective(model: Any, data: Dataset) -> float:
    variant = _variant(model, model.trim)
    return variant.assign(_space(model, data), at_centers(model.cluster_centers_)).objective()
