"""Groups near-duplicate texts by the cosine distance of their sparse TF-IDF rows.

    python examples/tfidf.py [TEXTS.txt]

The file has one text a line. Without one, this generates log messages from a few templates.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import rhdb

TEMPLATES = [
    "connection to database host db{} timed out after several retries",
    "user account{} failed to log in with an expired password",
    "disk volume vol{} is nearly full and writes will be rejected",
    "scheduled backup job{} finished without errors or warnings",
    "certificate for domain site{} expires within thirty days",
]

if len(sys.argv) > 1:
    texts = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
else:
    rng = np.random.default_rng(0)
    texts = [template.format(rng.integers(10**6)) for template in rng.choice(TEMPLATES, 3000)]

X = TfidfVectorizer().fit_transform(texts)
result = rhdb.hdbscan(X, min_cluster_size=15, metric="cosine")
print(f"{result.n_clusters} groups in {len(texts)} texts")
for size, medoid in zip(result.sizes[:20], result.medoids, strict=False):
    print(f"{size:6}  {texts[medoid]}")
