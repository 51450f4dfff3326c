"""Text embeddings to topics, in one call.

    python examples/topics.py [TEXTS.txt]

With a file of one text a line, this embeds them by all-MiniLM-L6-v2 and needs sentence-transformers.
Without one, it generates support requests and embeds them by latent semantic analysis.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import rhdb

THEMES = [
    "card payment declined charged twice refund bank fee invoice amount",
    "password login locked account reset code email verify username access",
    "parcel delivery late tracking courier address missing damaged box arrived",
    "screen battery crashes update app freezes slow install version phone",
]

if len(sys.argv) > 1:
    from sentence_transformers import SentenceTransformer

    texts = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    embeddings = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
else:
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(theme.split(), 8)) for theme in rng.choice(THEMES, 2000)]
    embeddings = TruncatedSVD(32, random_state=0).fit_transform(TfidfVectorizer().fit_transform(texts))

result = rhdb.cluster_embeddings(embeddings)
print(f"{result.n_clusters} topics in {len(texts)} texts")

words = TfidfVectorizer(stop_words="english")
weights = words.fit_transform(texts)
for label, medoid in enumerate(result.medoids[:20]):
    top_terms = np.asarray(weights[result.labels == label].sum(axis=0)).ravel().argsort()[:-5:-1]
    print(
        f"{result.sizes[label]:6}  {', '.join(words.get_feature_names_out()[top_terms])}: {texts[medoid]!r}"
    )
