"""Write invented documents and questions: FOLDER DOCUMENTS QUESTIONS. Needs numpy and pyarrow."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DIMENSIONS = 384
VOCABULARY = 50_000
CLUSTERS = 200
# Embeddings of real text vary along far fewer directions than they have dimensions.
DIRECTIONS = 32
# A stop list would take the commonest words out of a real question.
STOP_WORDS = 44

folder, count, asked = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
random = np.random.default_rng(0)
zipf = np.cumsum(1 / np.arange(1, VOCABULARY + 1))
spelt = np.array([f"w{rank}" for rank in range(VOCABULARY)], object)
ranks = [
    np.searchsorted(zipf, random.random(length) * zipf[-1])
    for length in random.integers(40, 160, count)
]
centres = random.standard_normal((CLUSTERS, DIMENSIONS), np.float32)
axes = random.standard_normal((DIRECTIONS, DIMENSIONS), np.float32) / DIRECTIONS**0.5
vectors = centres[random.integers(CLUSTERS, size=count)]
vectors += random.standard_normal((count, DIRECTIONS), np.float32) @ axes
vectors += 0.3 * random.standard_normal(vectors.shape, np.float32)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
buckets = random.permutation(count) % 1000

documents = {
    "id": np.arange(count),
    "bucket": buckets,
    "tenth": buckets // 100,
    "published": pa.array(1_577_836_800 + buckets * 86_400, pa.timestamp("s", "UTC")),
    "body": [" ".join(spelt[each]) for each in ranks],
    "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
}
pq.write_table(pa.table(documents), folder / "documents.parquet")
np.save(folder / "vectors.npy", vectors)
np.save(folder / "buckets.npy", buckets)

questions = []
for source in random.integers(count, size=asked):
    words = random.choice(ranks[source][ranks[source] >= STOP_WORDS], random.integers(2, 7))
    vector = vectors[source] + 0.03 * random.standard_normal(DIMENSIONS)
    questions.append({"query": " ".join(spelt[words]), "query_embedding": vector.round(6).tolist()})
(folder / "questions.json").write_text(json.dumps(questions), encoding="utf-8")
