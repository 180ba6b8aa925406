"""What is printed at the end of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hpcclust.cli.console import counted, printable, say, say_fields, say_table
from hpcclust.registry import method_name

if TYPE_CHECKING:
    from hpcclust.arrays import Array
    from hpcclust.data.dataset import Dataset
    from hpcclust.engine.estimator import Clusterer


MAX_JSON_VALUES = 10_000  # of the centres
TABLE_CLUSTERS, TABLE_COLUMNS = 12, 8


def truth_scores(data: Dataset, labels: Array) -> dict[str, Any]:
    """Collective. Empty without --truth."""
    from hpcclust.data.columns import classes_of

    if not (classes := classes_of(data, "truth")):
        return {}
    from hpcclust.studies.agreement import Classes, agreement

    scores = agreement(Classes(*classes), labels, data.team)
    return {name: getattr(scores, name) for name in ("accuracy", "ari", "nmi", "class_accuracy")}


def describe_scores(scores: dict[str, Any]) -> str:
    return f"accuracy {scores['accuracy']:.1%}, ARI {scores['ari']:.3f}, NMI {scores['nmi']:.3f}"


def describe_fit(model: Clusterer, data: Dataset, output: str | None) -> dict[str, Any]:
    """Collective. The object that --json prints."""
    from hpcclust.studies.hints import column_hints

    schema, sample = model.input_schema(), model.sample()
    assert sample is not None
    is_table = getattr(model, "metric", None) != "precomputed"
    return {
        "method": method_name(model),
        "n_rows": data.n_rows + data.description.get("dropped", 0),
        "n_dropped": data.description.get("dropped", 0),
        "n_columns": data.n_columns,
        "columns": schema.names if schema.is_named or len(schema.names) < schema.width else None,
        "categorical": [schema.names[column] for column in schema.categorical],
        "scale": schema.scale,
        "n_clusters": len(model.cluster_centers_),
        "objective": model.inertia_,
        "n_iter": model.n_iter_,
        "converged": model.converged_,
        **{name: vars(model)[f"{name}_"] for name in ("n_evals", "stopped_by") if f"{name}_" in vars(model)},
        "seed": model.seed_,
        "sizes": sample.sizes.tolist(),
        "centers": schema.readable(model.cluster_centers_)
        if model.cluster_centers_.size <= MAX_JSON_VALUES
        else None,
        **truth_scores(data, model.labels_),
        "notes": model.notes_,
        "hints": column_hints(schema, sample) if is_table else [],
        "output": output,
        **model.run_,
    }


def say_summary(fit: dict[str, Any]) -> None:
    ending = "converged" if fit["converged"] else "stopped at its limit"
    if "stopped_by" in fit:
        ending += f" ({fit['stopped_by']}) after {counted(fit['n_evals'], 'evaluation')}"
    spent = [f"{part} {seconds:.2f} s" for part, seconds in fit["timings"].items() if seconds >= 0.005]
    dropped = f"; {counted(fit['n_dropped'], 'row')} dropped, with label -1" if fit["n_dropped"] else ""
    names = [
        f"{name} (categories)" if name in fit["categorical"] else name for name in (fit["columns"] or [])[:40]
    ]
    more = f" and {fit['n_columns'] - len(names):,} more" if len(names) < fit["n_columns"] else ""
    shape = f"{counted(fit['n_rows'], 'row')} x {counted(fit['n_columns'], 'column')}"
    fields = {
        "data": f"{shape}, {fit['input']['dtype']}{dropped}",
        "columns": names and printable(", ".join(names)) + more,
        "scaling": fit["scale"],
        "method": f"{fit['method']}, seed {fit['seed']}",
        "clusters": f"{fit['n_clusters']:,}, of {min(fit['sizes']):,} to {max(fit['sizes']):,} rows",
        "objective": f"{fit['objective']:.10g}",
        "truth": "ari" in fit and describe_scores(fit),
        "iterations": f"{fit['n_iter']:,}, {ending}",
        "ran on": f"{counted(fit['ranks'], 'rank')} x {counted(fit['threads'], 'thread')}",
        "time": ", ".join(spent) or "under 0.01 s",
        "result": printable(fit["output"] or "not saved; pass -o FILE to keep it"),
    }
    say_fields({name: value for name, value in fields.items() if value})
    if names and fit["n_clusters"] <= TABLE_CLUSTERS and fit["n_columns"] <= TABLE_COLUMNS:
        say("")
        rows = enumerate(zip(fit["sizes"], fit["centers"], strict=True))
        say_table(
            ["cluster", "rows", *fit["columns"]],
            ([cluster, size, *center] for cluster, (size, center) in rows),
        )
    if fit["hints"]:
        say("\n" + "\n".join(f"check: {hint}" for hint in fit["hints"]))
