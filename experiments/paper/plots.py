"""The experiments' figures."""

import math
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from experiments.paper.tables import Results

_DPI = 80


def histograms(results: Results, path: Path) -> None:
    figure = Figure((12, 2.6 * math.ceil(len(results) / 4)), layout="constrained")
    for number, (name, row) in enumerate(results.items(), 1):
        axes = figure.add_subplot(math.ceil(len(results) / 4), 4, number, title=name, yticks=[])
        for label in ("purchased", "impressed", "random"):
            if len(row[label]):
                axes.hist(row[label], 60, range=(-1, 1), density=True, alpha=0.5, label=label)
    figure.axes[0].legend()
    figure.supxlabel("cosine of held-out pairs")
    figure.savefig(path, dpi=_DPI)


def by_share(results: Results, path: Path) -> None:
    """For rows named `recipe, 25%`."""
    curves: dict[str, dict[float, float]] = {}
    for name, row in results.items():
        recipe, share = name.split(", ")
        curves.setdefault(recipe, {})[float(share.rstrip("%"))] = float(row["Recall@100"].mean())
    lines(curves, "share of the log's queries, %", "Recall@100", path)


def lines(curves: Mapping[str, Mapping[float, float]], x: str, y: str, path: Path) -> None:
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    for name, points in curves.items():
        axes.plot(list(points), list(points.values()), "o-", label=name)
    axes.set_xticks(sorted({place for points in curves.values() for place in points}))
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=_DPI)


PLOTS = {"histograms": histograms, "by_share": by_share}
