"""The figure of a scaling study."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcclust.io.output import PathLike, draft_of
from hpcclust.parallel.team import Team
from hpcclust.studies.scaling import PARTS, Point
from hpcclust.studies.style import ACCENT, INK, MUTED, UNLABELLED, new_figure


def plot_scaling(points: list[Point], title: str) -> Figure:
    """Speed-up and efficiency with the range of the repeats, and where the time went."""
    figure, (speedup, efficiency, parts) = new_figure(12, 3.8, columns=3)
    figure.suptitle(title, color=INK)
    growth = np.array([point.ranks / points[0].ranks for point in points])
    _draw_curve(speedup, points, np.array([point.speedup for point in points]), growth)
    speedup.set_yscale("log", base=2)
    speedup.yaxis.set_major_formatter("{x:g}")
    speedup.set_ylabel("speed-up")
    speedup.legend(frameon=False, fontsize=9)
    _draw_curve(efficiency, points, np.array([point.efficiency for point in points]), growth / growth)
    efficiency.set(ylabel="efficiency", ylim=(0, None))
    efficiency.yaxis.set_major_formatter("{x:.0%}")

    names, below = [f"{point.ranks}{'*' * point.oversubscribed}" for point in points], np.zeros(len(points))
    for part in (*PARTS[2:], *PARTS[1::-1]):  # the fit at the bottom, where its bars can be compared
        seconds = [getattr(point, part) for point in points]
        parts.bar(names, seconds, 0.6, below, label=part, color=UNLABELLED if part == "startup" else None)
        below = below + seconds
    parts.set(xlabel="ranks", ylabel="seconds")
    parts.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    return figure


def save_scaling_plot(points: list[Point], title: str, path: PathLike) -> None:
    with draft_of(path, Team()) as draft:
        plot_scaling(points, title).savefig(draft, format="png", dpi=130)


def _draw_curve(axes: Axes, points: list[Point], values: np.ndarray, ideal: np.ndarray) -> None:
    ranks, crowded = np.array([it.ranks for it in points]), np.array([it.oversubscribed for it in points])
    ratios = np.array([(it.seconds / it.slowest, it.seconds / it.fastest) for it in points]).T
    axes.plot(ranks, ideal, "--", color=MUTED, linewidth=1, label="ideal")
    axes.errorbar(ranks, values, values * np.abs(ratios - 1), fmt="o-", color=ACCENT, label="measured")
    if crowded.any():
        style = {"color": ACCENT, "markerfacecolor": "white", "zorder": 3}
        axes.plot(ranks[crowded], values[crowded], "o", label="oversubscribed", **style)  # type: ignore[arg-type]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ranks, map(str, ranks))
    axes.set_xlabel("ranks")
