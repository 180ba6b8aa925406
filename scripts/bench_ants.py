"""The ants that find k themselves: how often they are right, with and without ants, and how fast.

python scripts/bench_ants.py blobs|ablation|speed
python scripts/bench_ants.py labelled|unseen --data DIR    (DIR/labelled/*.csv, with the class in "label")
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.datasets import load_breast_cancer, load_digits
from timing import describe_machine, print_header, print_row, timed

import hpcclust as hc
from hpcclust.studies.agreement import agreement

METHODS = (hc.LumerFaieta, hc.AntClass, hc.AntTree, hc.AntClust, hc.AntForaging)
NAMES = [method.__name__ for method in METHODS]
SEPARATION = 8  # standard deviations between the two nearest centres
KINDS = ("even", "uneven", "one far off", "in a line", "mixed units")
# The rules and the score were chosen with the blobs above and these sets in view, but with no unseen one.
SEEN_SETS = (
    "iris wine seeds glass ecoli breast_cancer new_thyroid haberman wholesale "
    "s1 s2 s3 s4 a1 a2 a3 unbalance birch1 aggregation flame jain spiral"
).split()


class WithoutMerging(hc.AntClass):
    """The ants of the third stage stay at home, so both k-means stages run but no heaps are merged."""

    def _carry(self, points, weights, whole, *rest):
        return np.arange(len(points)) if whole else super()._carry(points, weights, whole, *rest)


def make_blobs(kind, n_rows, seed):
    """Ten seeds in a row cover 3 to 8 Gaussian blobs and 2 to 10 columns."""
    random = np.random.default_rng(seed)
    n_blobs, width = 3 + seed % 6, (2, 10, 3, 5, 2, 7, 4, 10, 2, 6)[seed % 10]
    layouts = random.random((20, n_blobs, width))
    centers = max(layouts, key=lambda layout: pdist(layout).min())
    if kind == "in a line":
        centers = np.outer(np.arange(n_blobs), np.eye(width)[0])
    centers = centers * SEPARATION / pdist(centers).min()
    odds, spreads = np.ones((2, n_blobs))
    if kind == "uneven":
        odds, spreads = random.uniform(1, 8, n_blobs), random.uniform(0.3, 1, n_blobs)
    if kind == "one far off":
        centers[0] += 300
    truth = random.choice(n_blobs, n_rows, p=odds / odds.sum())
    rows = centers[truth] + random.normal(size=(n_rows, width)) * spreads[truth, None]
    if kind == "mixed units":
        rows = rows * 10 ** random.uniform(-3, 3, width) + 1e4
    return rows, truth


def successes(kind, n_rows, seeds, methods=METHODS, **settings):
    """For each method, the seeds that gave the right k and an ARI of at least 0.9."""
    counts = dict.fromkeys(methods, 0)
    for seed in seeds:
        rows, truth = make_blobs(kind, n_rows, seed)
        for method in methods:
            model = method(random_state=seed, **settings).fit(rows)
            counts[method] += (
                model.n_clusters_ == truth.max() + 1 and agreement(truth, model.labels_).ari >= 0.9
            )
    return [f"{count}/{len(seeds)}" for count in counts.values()]


def blobs(arguments):
    print_header(["blobs", "rows", *NAMES])
    cases = [("even", n_rows) for n_rows in (500, 1000, 30_000, 1_000_000)]
    for kind, n_rows in cases + [(kind, 1000) for kind in KINDS[1:]]:
        print_row([kind, f"{n_rows:,}", *successes(kind, n_rows, arguments.seeds)])


def ablation(arguments):
    count = partial(successes, "even", 1000, arguments.seeds)
    print_header(["setting", *NAMES])
    print_row(["defaults", *count()])
    print_row(["ants off: `max_iter=0`", *count(max_iter=0)])
    print_row(["ants off in stage 3 only", "", *count([WithoutMerging]), *[""] * 3])
    print_row(["no choice by score: `n_colonies=1`", *count(n_colonies=1)])
    for rule in ("classic", "deneubourg"):
        print_row([f'`rule="{rule}"`', *count(METHODS[:1], rule=rule), *[""] * 4])
    print_row(['`refine="fuzzy"`', "", *count(METHODS[1:2], refine="fuzzy"), *[""] * 3])


def speed(arguments):
    print(describe_machine())
    print_header(["rows", *NAMES])
    for n_rows, seeds in ((1000, arguments.seeds), (1_000_000, [1])):
        tables = [make_blobs("even", n_rows, seed)[0] for seed in seeds]
        slowest = []
        for method in METHODS:
            model = method(random_state=0).fit(tables[0][:2000])  # compiles
            slowest.append(max(timed(partial(model.fit, rows))[0] for rows in tables))
        print_row([f"{n_rows:,}", *slowest])


def read_set(folder, name):
    table = pd.read_csv(next((folder / "labelled").glob(f"{name}.csv*")))
    truth = table.pop("label").to_numpy()
    return table.to_numpy(float), truth


def unseen_sets(folder):
    sets = {name: read_set(folder, name) for name in ("zoo", "soybean_small", "heart")}
    sets |= {"digits": load_digits(return_X_y=True), "wdbc": load_breast_cancer(return_X_y=True)}
    random = np.random.default_rng(2027)
    truth = random.integers(6, size=3000)

    def about_centers(noise, separation=SEPARATION):
        centers = random.normal(size=(6, noise.shape[1]))
        return centers[truth] * separation / pdist(centers).min() + noise, truth

    stretch = random.normal(size=(6, 4, 4)) / 2
    return sets | {
        "ellipses": about_centers(np.einsum("rij,rj->ri", stretch[truth], random.normal(size=(3000, 4)))),
        "heavy tails": about_centers(random.standard_t(3, (3000, 4))),
        "skewed": about_centers(random.exponential(size=(3000, 4))),
        "touching": about_centers(random.normal(size=(3000, 4)), separation=4),
        "100 columns": about_centers(random.normal(size=(3000, 100))),
    }


def print_accuracies(sets, seeds):
    """The range of k found and the median accuracy over the seeds, and last the mean over the sets."""
    print_header(["set", "classes", "k-means", *NAMES])
    medians = []
    for name, (rows, truth) in sets.items():
        n_classes, cells = len(set(truth)), []
        for make in (partial(hc.KMeans, n_classes), *METHODS):
            models = [make(random_state=seed).fit(rows) for seed in seeds]
            medians.append(np.median([agreement(truth, model.labels_).accuracy for model in models]))
            found = [len(model.cluster_centers_) for model in models]
            span = "-".join(map(str, sorted({min(found), max(found)})))
            cells.append(f"{span}: {medians[-1]:.0%}" if cells else f"{medians[-1]:.0%}")
        print_row([name, n_classes, *cells])
    print_row(["mean", "", *(f"{mean:.0%}" for mean in np.reshape(medians, (len(sets), -1)).mean(axis=0))])


def labelled(arguments):
    print_accuracies({name: read_set(arguments.data, name) for name in SEEN_SETS}, arguments.seeds)


def unseen(arguments):
    print_accuracies(unseen_sets(arguments.data), arguments.seeds)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (blobs, ablation, speed, labelled, unseen)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=lambda count: range(int(count)), default=range(10), metavar="N")
    arguments = parser.parse_args()
    if arguments.study in ("labelled", "unseen") and not arguments.data:
        parser.error(f"{arguments.study} needs --data")
    studies[arguments.study](arguments)
