"""One HTML page about a result, with no scripts and nothing to fetch."""

import base64
import io
import os
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hpcclust.engine.estimator import load_model
from hpcclust.io.output import PathLike, check_ending, draft_of
from hpcclust.registry import method_name, resolve
from hpcclust.studies import cluster_plots, run_plots
from hpcclust.studies.hints import column_hints
from hpcclust.studies.portrait import Portrait
from hpcclust.studies.rerun import rerun
from hpcclust.studies.style import number
from hpcclust.version import __version__

LISTED_CLUSTERS = 500
SHOWN_COLUMNS = 10
TRAITS = 3
LEAST_TRAIT = 0.25  # standard deviations
# What some methods build, and the plot that shows it.
STRUCTURES = {
    "linkage_matrix_": "studies.dendrogram.dendrogram",
    "grid_": "studies.ant_plots.plot_grid",
    "parents_": "studies.ant_plots.plot_tree",
}


def report(result: Any, path: PathLike = "report.html", X: Any = None) -> None:
    """Write the page for a fitted model, or for the result file at `result`.

    It shows the model's own sample of rows, or one of X. Collective for a model fitted on a Dataset.
    """
    check_ending(path, (".html", ".htm"), "a report")
    is_stored = isinstance(result, str | os.PathLike)
    model = load_model(result) if is_stored else result
    portrait = Portrait(model, X)
    inputs = [*model.run_["input"].get("files", []), *([result] if is_stored else [])]
    with draft_of(path, model._team, inputs) as draft:
        model._team.on_root(lambda: draft.write_text(_page(portrait), "utf-8", "backslashreplace"))


def _page(portrait: Portrait) -> str:
    pages = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    pages.filters.update(number=number, count="{:,}".format)
    model, schema = portrait.model, portrait.schema
    files = model.run_["input"].get("files", [])
    has_widths = portrait.has_rows and portrait.silhouettes is not None
    is_table = portrait.has_rows and portrait.metric != "precomputed"
    command, is_shell = rerun(model)
    return pages.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8")).render(
        portrait=portrait,
        model=model,
        run=model.run_,
        method=method_name(model),
        subject=Path(files[0]).name + (f" and {len(files) - 1:,} more" if files[1:] else "") if files else "",
        n_rows=int(portrait.sizes.sum()),
        notes=[*model.notes_, *(column_hints(schema, portrait.sample) if is_table else ())],
        silhouette=portrait.mean_silhouettes()[0] if has_widths else None,
        pictures=_pictures(portrait, is_table, has_widths),
        clusters=_clusters(portrait, is_table, has_widths),
        listed_columns=cluster_plots.PROFILE_FEATURES,
        listed_profiles=cluster_plots.PROFILE_CLUSTERS,
        command=command,
        is_shell=is_shell,
        version=__version__,
    )


def _pictures(portrait: Portrait, is_table: bool, has_widths: bool) -> dict[str, str]:
    model = portrait.model
    figures = {"sizes": cluster_plots.plot_sizes(portrait), "timings": run_plots.plot_timings(model)}
    if portrait.has_rows:
        figures["clusters"] = cluster_plots.plot_clusters(portrait)
    if is_table:
        figures["profiles"] = cluster_plots.plot_profiles(portrait)
    if has_widths:
        figures["silhouettes"] = cluster_plots.plot_silhouettes(portrait)
    if run_plots.tracked(model):
        figures["convergence"] = run_plots.plot_convergence(model)
    if hasattr(model, "k_scores_"):
        figures["k_scores"] = run_plots.plot_k_scores(model)
    for attribute, plot in STRUCTURES.items():
        if hasattr(model, attribute):
            figures[plot.rpartition(".")[2]] = resolve(plot)(model)
    return {name: _as_address(figure) for name, figure in figures.items()}


def _as_address(figure: Figure) -> str:
    """The browser sets the text, so that names in any script show, whatever fonts matplotlib has."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image := io.BytesIO(), format="svg", dpi=170, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _clusters(portrait: Portrait, is_table: bool, has_widths: bool) -> list[dict[str, Any]]:
    widths = portrait.mean_silhouettes()[1] if has_widths else np.full(portrait.n_clusters, np.nan)
    return [
        {
            "label": cluster,
            "color": to_hex(portrait.colors[cluster]),
            "size": int(portrait.sizes[cluster]),
            "silhouette": "" if np.isnan(widths[cluster]) else f"{widths[cluster]:.2f}",
            "traits": _traits(portrait, cluster) if is_table else [],
            **_typical_rows(portrait, cluster, is_table),
        }
        for cluster in portrait.largest(LISTED_CLUSTERS).tolist()
    ]


def _traits(portrait: Portrait, cluster: int) -> list[dict[str, Any]]:
    """The features in which a cluster stands out most. A category counts by its presence."""
    profile, traits = portrait.profile, []
    strengths = np.where(profile.is_share, profile.scores[cluster], np.abs(profile.scores[cluster]))
    for feature in np.argsort(-strengths, kind="stable")[:TRAITS]:
        if strengths[feature] >= LEAST_TRAIT:
            shown = "{:.0%}".format if profile.is_share[feature] else lambda value: number(value, 3)
            value, overall = shown(profile.values[cluster, feature]), shown(profile.overall[feature])
            is_high = profile.scores[cluster, feature] > 0
            traits.append(
                {"name": profile.names[feature], "is_high": is_high, "value": value, "overall": overall}
            )
    return traits


def _typical_rows(portrait: Portrait, cluster: int, is_table: bool) -> dict[str, Any]:
    """The centre and the sampled rows nearest to it. Of many columns, those where the centre stands out."""
    schema, centers = portrait.schema, portrait.model.cluster_centers_
    columns = np.arange(centers.shape[1] if portrait.metric != "precomputed" else 0)
    if len(columns) > SHOWN_COLUMNS:
        strengths = portrait.column_strengths(cluster) if is_table else np.zeros(len(columns))
        columns = np.sort(np.argsort(-strengths, kind="stable")[:SHOWN_COLUMNS])
    titles, rows = ["centre"], [centers[cluster]]
    if portrait.has_rows:
        sample = portrait.sample
        for place in np.flatnonzero(sample.labels[sample.typical] == cluster):
            titles.append(
                sample.ids[place] if len(sample.ids) else f"row {sample.numbers[sample.typical[place]]:,}"
            )
            rows.append(sample.rows[sample.typical[place]])
    cells = schema.readable(np.array(rows))
    return {
        "columns": [portrait.name(column) for column in columns],
        "rows": [
            (title, [row[column] for column in columns]) for title, row in zip(titles, cells, strict=True)
        ],
    }
