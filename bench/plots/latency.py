"""Draws latency over time, a panel for each engine. Usage: latency.py FILE < JSON."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter


def duration(seconds: float, _: int) -> str:
    return f"{seconds:g} s" if seconds >= 1 else f"{seconds * 1000:g} ms"


def main() -> None:
    data = json.load(sys.stdin)
    runs = data["runs"]
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "plot"})
    figure = Figure(figsize=(8.5, 0.5 + 2.3 * len(runs)), layout="constrained")
    panels = figure.subplots(len(runs), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, run in zip(panels, runs, strict=True):
        times, medians, worsts = zip(*run["series"], strict=True)
        panel.plot(times, worsts, color="#c2410c", linewidth=1, label="worst")
        panel.plot(times, medians, color="#1d4ed8", linewidth=1, label="median")
        panel.axhline(data["limit"], color="black", linestyle="--", linewidth=0.8, label="bar")
        for name, began, ended in run["restarts"]:
            shade = panel.axvspan(began, ended, color="#e5e7eb", zorder=0)
            panel.text(began, 0.97, f" {name}", va="top", transform=panel.get_xaxis_transform())
        shade.set_label("SIGTERM until warm")
        panel.set_title(run["title"], loc="left", fontsize=10)
        panel.set_yscale("log")
        panel.set_ylabel("Latency")
        panel.margins(x=0, y=0.15)
        panel.yaxis.set_major_formatter(FuncFormatter(duration))
        panel.yaxis.set_minor_formatter(NullFormatter())
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("When the input was due, in seconds")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=len(labels), frameon=False)
    figure.savefig(sys.argv[1], format="svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
