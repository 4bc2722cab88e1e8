"""The results of a run as a picture: one bar for each workload, against its best peer."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks import report
from benchmarks.engines import PEERS
from benchmarks.workloads import WORKLOADS, Group


def save(run: report.Run, path: Path) -> None:
    """The suffix of `path` chooses the format."""
    figure = Figure(figsize=(8, 1 + 0.26 * len(run.results)), layout="constrained")
    axes = figure.subplots()
    for group in Group:
        speedups = {
            result.workload: speedup
            for result in run.results
            if WORKLOADS[result.workload].group == group
            and (speedup := report.speedup(result, PEERS))
        }
        if speedups:
            # Bars grow from 1, so that a loss points the other way.
            bars = axes.barh(
                list(speedups), [s - 1 for s in speedups.values()], left=1, label=group
            )
            axes.bar_label(bars, [f"{s:.2f}x" for s in speedups.values()], padding=3)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.set_xlim(left=0.7)
    axes.minorticks_off()
    axes.set_xlabel("the best peer's time divided by Plait's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}):
        figure.savefig(path)
