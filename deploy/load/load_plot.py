"""Plots latency against throughput: load_plot.py RESULTS_JSON IMAGE"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = {
    "fixed": {"label": "Fixed rate", "color": "#0072b2", "marker": "o"},
    "closed": {"label": "Closed loop", "color": "#009e73", "marker": "s", "linestyle": ""},
    "ramp": {"label": "Steps of the ramp", "color": "#d55e00", "marker": "^", "linestyle": ":"},
}


def draw(axes: Any, result: dict[str, Any]) -> None:
    for pattern, style in STYLES.items():
        runs = [run for run in result["runs"] if run["pattern"] == pattern]
        points = [each for run in runs for each in run.get("steps", [run]) if each["p99_ms"]]
        axes.plot([p["ok_per_second"] for p in points], [p["p99_ms"] for p in points], **style)
    axes.axhline(result["p99_ms"], color="grey", linewidth=1, linestyle="--", label="Target")
    axes.set(title=result["workload"], yscale="log", xlim=(0, None))
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def main(source: str, image: str) -> None:
    results = json.loads(Path(source).read_text())
    columns, lines = min(2, len(results)), (len(results) + 1) // 2
    figure = Figure(figsize=(9, 3 * lines + 1), layout="constrained")
    for index, result in enumerate(results, 1):
        draw(figure.add_subplot(lines, columns, index), result)
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("OK replies per second", size="medium")
    figure.supylabel("p99 latency of OK replies, ms", size="medium")
    figure.savefig(image)


if __name__ == "__main__":
    # A model's name may hold dollar signs.
    with rc_context({"svg.fonttype": "none", "text.parse_math": False}):
        main(*sys.argv[1:])
