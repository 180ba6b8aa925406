"""Each task as hpcclust does it, and as its peers do.

A contender takes rows and k, and returns the call to time. For a task in JUDGES, that gives centres.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import cluster, kernel_approximation, metrics, pipeline

import hpcclust as hc
from hpcclust.partition.variants.descent import usual_runs
from hpcclust.registry import METHODS, resolve

from .inputs import Case

Work = Callable[[], object]

TASKS = [*METHODS, "predict", "transform", "silhouette"]
SEARCHES = ("ant", "cuckoo", "gsa")
GENERATIONS = 2  # a search would otherwise run for as long as it keeps improving
MOST_PAIRS = 5e8  # a peer is left out if it would hold more distances than this
SILHOUETTE_ROWS = 20_000  # hpcclust samples large inputs too
JUDGED_ROWS = 50_000


def ours(task: str, rows: np.ndarray, k: int, share: Callable = lambda rows: rows) -> Work:
    """`share` turns the rows into what the call is given, such as a Dataset."""
    if task in METHODS:
        model = resolve(METHODS[task])()
        settings = {"n_clusters": k, "random_state": 0} | (
            {"max_iter": GENERATIONS} if task in SEARCHES else {}
        )
        model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
        if task == "kprototypes":
            model.set_params(categorical=[-1])
        data = share(_with_a_category(rows) if task == "kprototypes" else rows)
        return lambda: model.fit(data).cluster_centers_
    model = _one_step(hc.KMeans, rows, k).fit(data := share(rows))
    if task == "silhouette":
        return partial(hc.silhouette_score, data, model.labels_)
    return partial(getattr(model, task), data)


def _with_a_category(rows: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [rows, np.digitize(rows[:, 0], np.quantile(rows[:1000, 0], [0.3, 0.7])).astype(rows.dtype)]
    )


def _one_step(kind: type, rows: np.ndarray, k: int) -> object:
    """A model that is the same for every contender."""
    start = rows[np.random.default_rng(0).choice(len(rows), k, replace=False)].astype(float)
    return kind(k, init=start, n_init=1, max_iter=1)


def _kmeans_class(library: str) -> type:
    if library == "intelex":
        from sklearnex.cluster import KMeans

        return KMeans
    return cluster.KMeans


def kmeans(library: str, rows: np.ndarray, k: int) -> Work:
    model = _kmeans_class(library)(k, random_state=0)
    return lambda: model.fit(rows).cluster_centers_


def after_kmeans(library: str, method: str, rows: np.ndarray, k: int) -> Work:
    return partial(getattr(_one_step(_kmeans_class(library), rows, k).fit(rows), method), rows)


def faiss_kmeans(rows: np.ndarray, k: int) -> Work:
    """By default it trains on 256 rows for each centre. All rows are then labelled, as by the others."""
    import faiss

    def fit() -> np.ndarray:
        model = faiss.Kmeans(rows.shape[1], k, min_points_per_centroid=1)
        model.train(points := np.ascontiguousarray(rows, np.float32))
        model.assign(points)
        return model.centroids

    return fit


def faiss_predict(rows: np.ndarray, k: int) -> Work:
    import faiss

    return partial(faiss.knn, rows, _one_step(cluster.KMeans, rows, k).fit(rows).cluster_centers_, 1)


def silhouette(rows: np.ndarray, k: int) -> Work:
    return partial(metrics.silhouette_score, rows, _one_step(cluster.KMeans, rows, k).fit(rows).labels_)


def sampled_silhouette(rows: np.ndarray, k: int) -> Work:
    return partial(silhouette(rows, k), sample_size=SILHOUETTE_ROWS, random_state=0)


def nystroem(library: str, rows: np.ndarray, k: int) -> Work:
    features = kernel_approximation.Nystroem(n_components=min(256, len(rows)), random_state=0)
    return partial(pipeline.make_pipeline(features, _kmeans_class(library)(k, random_state=0)).fit, rows)


def fasterpam(rows: np.ndarray, k: int) -> Work:
    import kmedoids

    return lambda: rows[kmedoids.fasterpam(metrics.pairwise_distances(rows).T, k, random_state=0).medoids]


def onebatch(rows: np.ndarray, k: int) -> Work:
    from onebatch import OneBatchPAM

    return lambda: rows[
        OneBatchPAM(k, "euclidean", random_state=0)
        .fit(np.ascontiguousarray(rows, np.float32))
        .medoid_indices_
    ]


def cmeans(rows: np.ndarray, k: int) -> Work:
    import skfuzzy

    return lambda: skfuzzy.cmeans(rows.T, k, 2.0, 1e-5, 300, seed=0)[0]


def kprototypes(rows: np.ndarray, k: int) -> Work:
    from kmodes.kprototypes import KPrototypes

    model = KPrototypes(k, n_init=usual_runs(k), n_jobs=2, random_state=0)
    return partial(model.fit, _with_a_category(rows), categorical=[rows.shape[1]])


def ward(rows: np.ndarray, k: int) -> Work:
    import fastcluster

    return partial(fastcluster.linkage_vector, rows, "ward")


def peers(task: str, case: Case) -> dict[str, Callable[[np.ndarray, int], Work]]:
    """Those that fit in memory."""
    libraries = ("scikit-learn", "intelex")
    listed = {
        "kmeans": {name: (partial(kmeans, name), 0) for name in libraries} | {"faiss": (faiss_kmeans, 0)},
        "predict": {name: (partial(after_kmeans, name, task), 0) for name in libraries}
        | {"faiss": (faiss_predict, 0)},
        "transform": {"scikit-learn": (partial(after_kmeans, "scikit-learn", task), case.k)},
        "silhouette": {
            "scikit-learn": (silhouette if case.n_rows <= SILHOUETTE_ROWS else sampled_silhouette, 0)
        },
        "kmedoids": {"FasterPAM": (fasterpam, case.n_rows), "OneBatchPAM": (onebatch, 1500)},
        "fuzzy": {"scikit-fuzzy": (cmeans, 2 * case.k)},
        "kprototypes": {"kmodes": (kprototypes, 0)},
        "kernel": {name: (partial(nystroem, name), 256) for name in libraries},
        "agglomerative": {"fastcluster": (ward, 0)},
    }.get(task, {})
    return {name: peer for name, (peer, a_row) in listed.items() if case.n_rows * a_row <= MOST_PAIRS}


JUDGES = {
    "kmeans": lambda squares: squares.min(axis=1),
    "kmedoids": lambda squares: np.sqrt(squares.min(axis=1)),
    "fuzzy": lambda squares: 1 / (1 / np.maximum(squares, 1e-300)).sum(axis=1),
}


def objective(task: str, rows: np.ndarray, centers: np.ndarray) -> float:
    """By SciPy, over evenly spaced rows."""
    rows = rows[:: max(1, len(rows) // JUDGED_ROWS)]
    parts = np.array_split(rows, len(rows) // 2000 + 1)
    return float(sum(JUDGES[task](cdist(part, centers, "sqeuclidean")).sum() for part in parts))
