"""What is printed at the end of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hpcclust.cli.console import counted, say_fields
from hpcclust.registry import method_name

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset
    from hpcclust.engine.estimator import Clusterer


def describe_fit(model: Clusterer, data: Dataset, output: str | None) -> dict[str, Any]:
    """Collective. The object that --json prints."""
    from hpcclust.data.queries import cluster_sizes

    return {
        "method": method_name(model),
        "n_rows": data.n_rows,
        "n_columns": data.n_columns,
        "n_clusters": len(model.cluster_centers_),
        "objective": model.inertia_,
        "n_iter": model.n_iter_,
        "converged": model.converged_,
        "seed": model.seed_,
        "sizes": cluster_sizes(data, model.labels_, len(model.cluster_centers_)).tolist(),
        "notes": model.notes_,
        "output": output,
        **model.run_,
    }


def say_summary(fit: dict[str, Any]) -> None:
    ending = "converged" if fit["converged"] else "stopped at its limit"
    spent = [f"{part} {seconds:.2f} s" for part, seconds in fit["timings"].items() if seconds >= 0.005]
    say_fields(
        {
            "data": f"{counted(fit['n_rows'], 'row')} x "
            f"{counted(fit['n_columns'], 'column')}, {fit['input']['dtype']}",
            "method": f"{fit['method']}, seed {fit['seed']}",
            "clusters": f"{fit['n_clusters']:,}, of {min(fit['sizes']):,} to {max(fit['sizes']):,} rows",
            "objective": f"{fit['objective']:.10g}",
            "iterations": f"{fit['n_iter']:,}, {ending}",
            "ran on": f"{counted(fit['ranks'], 'rank')} x {counted(fit['threads'], 'thread')}",
            "time": ", ".join(spent) or "under 0.01 s",
            "result": fit["output"] or "not saved; pass -o FILE to keep it",
        }
    )
