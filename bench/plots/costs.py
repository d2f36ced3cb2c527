"""Draws each engine's rate and memory on each workload. Usage: costs.py FILE < JSON."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

COLOURS = ["#1d4ed8", "#c2410c", "#6b7280", "#15803d", "#7e22ce"]
PANELS = {"rate": "Thousands of events a CPU-second", "memory": "Peak memory, in MB"}


def main() -> None:
    """The data is each run's figure, by workload, engine and panel."""
    data = json.load(sys.stdin)
    engines = list(dict.fromkeys(name for results in data.values() for name in results))
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "plot"})
    figure = Figure(figsize=(8.5, 1 + 0.22 * len(data) * (len(engines) + 1)), layout="constrained")
    height = 1 / (len(engines) + 1)
    for panel, (key, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
        for row, results in enumerate(data.values()):
            for name, figures in results.items():
                runs, index = sorted(figures[key]), engines.index(name)
                median = runs[(len(runs) - 1) // 2]
                bars = panel.barh(
                    row + (index - (len(engines) - 1) / 2) * height,
                    median,
                    height,
                    xerr=[[median - runs[0]], [runs[-1] - median]],
                    color=COLOURS[index % len(COLOURS)],
                    error_kw={"linewidth": 0.8},
                    label=name if row == 0 and key == "rate" else None,
                )
                panel.bar_label(bars, [f"{median:,.0f}"], padding=3)
        panel.set_title(title, loc="left", fontsize=10)
        panel.set_yticks(range(len(data)), list(data))
        panel.set_ylim(len(data) - 0.5, -0.5)
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(engines), frameon=False)
    figure.savefig(sys.argv[1], format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
