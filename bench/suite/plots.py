"""The report's two plots, as small SVG files that change only when the figures do."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure
from targets import TITLES, Row, grouped

COLUMNS = 3
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {
    "octavo": "#0072b2",
    "onnxruntime": "#e69f00",
    "onnxruntime-precise": "#cc79a7",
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


def time_per_model(rows: list[Row], path: Path) -> None:
    figure, panels = _panels(rows)
    for axes, group in panels:
        names = list(group[0]["ms"])
        width = 0.8 / len(names)
        for index, name in enumerate(names):
            places = [place - 0.4 + (index + 0.5) * width for place in range(len(group))]
            times = [row["ms"][name] / row["batch"] for row in group]
            axes.bar(places, times, width, color=COLOURS[name], label=TITLES[name])
        axes.set_xticks(range(len(group)), [f"{row['batch']} / {row['threads']}" for row in group])
    figure.supxlabel("Batch / threads", size="medium")
    figure.supylabel("Milliseconds per request (lower is better)", size="medium")
    _save(figure, path)
