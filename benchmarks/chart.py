"""Draw the ratios of benchmark results: ``python -m benchmarks.chart RESULTS.json ... CHART``."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.report import ratio

TARGET = 2


def main():
    *sources, chart = sys.argv[1:]
    rows = {}
    for source in sources:
        rows |= json.loads(Path(source).read_text())["workloads"]
    size = (9, 0.17 * len(rows) + 1)
    figure, axes = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    for ax, key, title in zip(axes, ("fit_s", "predict_s"), ("Fit", "Predict"), strict=True):
        ratios = [ratio(results, key)[0] for results in rows.values()]
        bars = ax.barh(list(rows), ratios, color=["C0" if x >= TARGET else "C1" for x in ratios])
        ax.bar_label(bars, fmt=" %.1f", size=7)
        ax.axvline(TARGET, color="grey", linestyle="--", linewidth=1)
        ax.set(
            title=title, xlabel="The fastest peer's time over ours", xlim=(0, 1.12 * max(ratios))
        )
        ax.tick_params(labelsize=8)
    axes[0].set_ylim(len(rows) - 0.4, -0.6)
    figure.savefig(chart, dpi=90)


if __name__ == "__main__":
    main()
