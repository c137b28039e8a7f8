"""The report's two plots, as small SVG files that change only when the figures do."""

from pathlib import Path
from typing import Any

import numpy as np
from cases import Row
from matplotlib import rc_context, ticker
from matplotlib.figure import Figure
from targets import TITLES, grouped

COLUMNS = 3
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "octavo": "#0072b2",
    "onnxruntime": "#e69f00",
    "openvino": "#009e73",
    "triton": "#009e73",
    "mlserver": "#e69f00",
}
MARKERS = {"octavo": "o", "triton": "s", "mlserver": "^"}


def _panels(rows: list[Row]) -> tuple[Figure, list[tuple[Any, list[Row]]]]:
    """One for each model."""
    models = grouped(rows, "model")
    lines = -(-len(models) // COLUMNS)
    figure = Figure(figsize=(10, 2.7 * lines + 0.8), layout="constrained")
    panels = []
    for index, (model, group) in enumerate(models.items(), 1):
        axes = figure.add_subplot(lines, min(COLUMNS, len(models)), index)
        axes.set_title(TITLES[model], fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        panels.append((axes, group))
    return figure, panels


def _save(figure: Figure, path: Path) -> None:
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=4,
        frameon=False,
    )
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "octavo"}):
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def latency_against_throughput(rows: list[Row], path: Path) -> None:
    figure, panels = _panels(rows)
    for axes, group in panels:
        for server, points in grouped(group, "server").items():
            rates, p99s = ([point[key] for point in points] for key in ("per_second", "p99_ms"))
            style = {"color": COLOURS[server], "marker": MARKERS[server]}
            axes.plot(rates, p99s, label=TITLES[server], **style)
        axes.set_xlim(0, 1.1 * max(row["per_second"] for row in group))
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    clients = ", ".join(map(str, grouped(rows, "clients")))
    figure.supxlabel(f"OK replies per second on one CPU, with {clients} clients", size="medium")
    figure.supylabel("p99 latency, ms", size="medium")
    _save(figure, path)


def speedups(rows: list[Row], path: Path) -> None:
    """For rows of one batch size and thread count. A whisker spans the quartiles."""
    figure = Figure(figsize=(8, 0.42 * len(rows) + 1.3), layout="constrained")
    axes = figure.add_subplot()
    for offset, peer in ((-0.2, "onnxruntime"), (0.2, "openvino")):
        low, median, high = np.transpose([row["ratio"][peer] for row in rows])
        style = {"color": COLOURS[peer], "label": TITLES[peer]}
        whiskers = [median - low, high - median]
        axes.barh(np.arange(len(rows)) + offset, median, 0.38, xerr=whiskers, **style)
    axes.axvline(1, color=COLOURS["octavo"], label=TITLES["octavo"])
    axes.set_yticks(range(len(rows)), [TITLES[row["model"]] for row in rows])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Time over Octavo's (longer is slower)")
    _save(figure, path)
