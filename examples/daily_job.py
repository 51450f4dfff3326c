"""A daily job: load the model, insert the day's rows, match the clusters, report and save.

    python examples/daily_job.py [STATE_DIRECTORY BATCH.npy]

Without arguments, this simulates four days of embeddings in a temporary directory. A new topic appears on the
third day.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import rhdb


def run_job(state_directory, batch):
    model_path, match_path = state_directory / "model.rhdb", state_directory / "ids.rhdb"
    if model_path.exists():
        result = rhdb.load(model_path).insert_rows(batch)
    else:
        result = rhdb.hdbscan(batch, min_cluster_size=30, min_samples=10, metric="cosine")
    match = result.match_labels(rhdb.LabelMatch.load(match_path) if match_path.exists() else None)

    print(f"{len(result.labels)} rows: {match}")
    for event in match.events[match.events["event"] != "continued"]:
        cluster_id = event["previous_id"] if event["event"] in ("merged", "ended") else event["id"]
        print(f"  {event['event']}: cluster {cluster_id}, {event['previous_size']} to {event['size']} rows")

    # Each file is replaced atomically. The model is first, because a match that is a day old is still valid.
    state_directory.mkdir(parents=True, exist_ok=True)
    result.save(model_path)
    match.save(match_path)


def simulate_days(state_directory):
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((4, 64))
    for row_count, topic_count in [(5000, 3), (200, 3), (200, 4), (200, 4)]:
        rows = topics[rng.integers(topic_count, size=row_count)] + rng.normal(0, 0.3, (row_count, 64))
        run_job(state_directory, rows.astype(np.float32))


if len(sys.argv) == 3:
    run_job(Path(sys.argv[1]), np.load(sys.argv[2]))
else:
    with tempfile.TemporaryDirectory() as directory:
        simulate_days(Path(directory))
