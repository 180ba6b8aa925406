"""KPrototypes against kmodes, FuzzyCMeans against scikit-fuzzy, and KernelKMeans on shapes."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from sklearn.datasets import make_blobs, make_circles, make_moons  # noqa: E402
from sklearn.metrics import adjusted_rand_score  # noqa: E402

import hpcclust as hc  # noqa: E402

N_SEEDS = 3  # whose median counts
# file: (clusters, numeric columns)
TABLES = {
    "credit": (4, ["a2", "a3", "a8", "a11", "a14", "a15"]),
    "votes": (2, []),
    "mushroom": (8, []),
}


def mixed_tables(folder: Path) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Names, rows with standardised numbers first and then codes, the number of numbers, and k."""
    for name, (n_clusters, numeric) in TABLES.items():
        table = pd.read_csv(folder / f"{name}.csv").drop(columns="label").dropna(subset=numeric)
        numbers = (table[numeric] - table[numeric].mean()) / table[numeric].std()
        codes = table.drop(columns=numeric).apply(lambda column: pd.factorize(column)[0] + 1)
        yield name, np.hstack([numbers, codes]).astype(float), len(numeric), n_clusters
    numbers, truth = make_blobs(5000, 5, centers=8, center_box=(-2, 2), random_state=0)
    random = np.random.default_rng(0)
    codes = np.where(
        random.random((5000, 5)) < 0.6,
        random.integers(6, size=(8, 5))[truth],
        random.integers(6, size=(5000, 5)),
    )
    yield "made up", np.hstack([numbers, codes]), 5, 8


def compare_prototypes(name: str, rows: np.ndarray, n_numeric: int, n_clusters: int) -> list:
    from kmodes.kmodes import KModes
    from kmodes.kprototypes import KPrototypes

    categorical, gamma = list(range(n_numeric, rows.shape[1])), 0.5 if n_numeric else 1.0
    hc.KPrototypes(n_clusters, categorical=categorical).fit(rows)  # compiles

    def race(seed: int) -> tuple[float, ...]:
        settings = {"n_clusters": n_clusters, "n_init": 10, "random_state": seed}
        model = hc.KPrototypes(categorical=categorical, gamma=gamma, **settings)
        ours, _ = timed(lambda: model.fit(rows), 3)
        settings["n_jobs"] = hc.thread_count()
        if n_numeric:
            theirs, peer = timed(
                lambda: KPrototypes(gamma=gamma, **settings).fit(rows, categorical=categorical)
            )
        else:  # its default start, Cao's, is the same every time, and so would run only once
            theirs, peer = timed(lambda: KModes(init="Huang", **settings).fit(rows.astype(int)))
        return ours, theirs, model.inertia_, peer.cost_

    ours, theirs, *costs = np.median([race(seed) for seed in range(N_SEEDS)], axis=0)
    shape = f"{name}, {len(rows):,} x {rows.shape[1]}, k={n_clusters}"
    return [shape, ours, theirs, f"{theirs / ours:.0f}", *(f"{cost:.1f}" for cost in costs)]


def prototypes(folder: Path) -> None:
    print_header(["data", "ours, s", "kmodes", "speed-up", "our cost", "their cost"])
    compare_prototypes("", np.arange(40.0).reshape(20, 2), 1, 2)  # starts the peer's worker processes
    for case in mixed_tables(folder):
        print_row(compare_prototypes(*case))


def compare_fuzzy(n_rows: int, n_columns: int, n_clusters: int, fuzziness: float, n_iter: int = 30) -> list:
    """Both sides make the same iterations from the same centres."""
    from skfuzzy import cmeans

    rows, _ = make_blobs(n_rows, n_columns, centers=n_clusters, cluster_std=2.5, random_state=0)
    settings = {"n_clusters": n_clusters, "fuzziness": fuzziness, "tol": 0}
    before = hc.FuzzyCMeans(init=rows[:n_clusters], max_iter=1, **settings).fit(rows)
    model = hc.FuzzyCMeans(init=before.cluster_centers_, max_iter=n_iter, **settings)
    ours, _ = timed(lambda: model.fit(rows), 3)
    memberships = before.predict_proba(rows).T.copy()
    theirs, found = timed(lambda: cmeans(rows.T, n_clusters, fuzziness, 0, model.n_iter_, init=memberships))
    objective = ((found[1] ** fuzziness) * found[3] ** 2).sum()
    shape = f"{n_rows:,} x {n_columns}, k={n_clusters}, m={fuzziness}"
    return [shape, ours, theirs, theirs / ours, f"{model.inertia_ / objective:.9f}"]


def fuzzy(_: Path) -> None:
    print_header(["data", "ours, s", "scikit-fuzzy", "speed-up", "our objective / theirs"])
    for case in (
        (10_000, 8, 8, 2),
        (100_000, 2, 5, 2),
        (100_000, 16, 10, 2),
        (100_000, 16, 10, 1.5),
        (20_000, 128, 20, 1.2),
    ):
        print_row(compare_fuzzy(*case))


def shapes(folder: Path) -> None:
    cases = {"half-moons": make_moons(2000, noise=0.08, random_state=0)}
    cases["rings"] = make_circles(2000, noise=0.06, factor=0.5, random_state=0)
    for name in "jain", "spiral", "flame", "aggregation":
        table = pd.read_csv(folder / f"{name}.csv")
        cases[name] = table.drop(columns="label").to_numpy(), table["label"]
    print_header(["data", "KernelKMeans, least ARI of 5 seeds", "single linkage", "KMeans"])
    for name, (rows, truth) in cases.items():
        k = len(set(truth))
        models = [hc.KernelKMeans(k, random_state=seed) for seed in range(5)]
        models += [hc.Agglomerative(k, linkage="single"), hc.KMeans(k, random_state=0)]
        *kernel, single, plain = (adjusted_rand_score(truth, model.fit_predict(rows)) for model in models)
        print_row([name, *(f"{score:.2f}" for score in (min(kernel), single, plain))])


def main() -> None:
    parts = {part.__name__: part for part in (prototypes, fuzzy, shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds labelled/NAME.csv")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    print(describe_machine())
    for name in arguments.parts:
        parts[name](arguments.data / "labelled")


if __name__ == "__main__":
    main()
