"""Plots the speedup on each input, from the logs of hdbscan_peers.py: chart.py OUT.png LOG..."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

rows = [json.loads(line) for log in sys.argv[2:] for line in Path(log).read_text().splitlines()]
rows.sort(key=lambda row: row["seconds"] / row["rhdb"])
speedups = [row["seconds"] / row["rhdb"] for row in rows]
names = [f"{row['input'].rsplit('-', 1)[0]}  {row['shape'][0]:,} x {row['shape'][1]}" for row in rows]

figure = Figure(figsize=(8, 1 + 0.27 * len(rows)), layout="constrained")
ax = figure.subplots()
bars = ax.barh(range(len(rows)), speedups, tick_label=names, color="#3b75af")
ax.bar_label(
    bars,
    [f"{speedup:.1f}x {row['peer']}" for speedup, row in zip(speedups, rows, strict=True)],
    padding=4,
    size=9,
)
ax.set(xscale="log", xlim=(1, 3 * max(speedups)), xlabel="times as fast as the fastest peer")
ax.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
ax.margins(y=0.01)
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1], dpi=100)
