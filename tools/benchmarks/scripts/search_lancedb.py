"""LanceDB over FOLDER's documents: `index FOLDER`, or `search FOLDER` for a question on each line.

It times its own searches, so the pipe is no part of its figures.
"""

import json
import sys
import time
from pathlib import Path

import lancedb
import pyarrow.parquet as pq

step, folder = sys.argv[1], Path(sys.argv[2])
database = lancedb.connect(folder / "lancedb")
if step == "index":
    table = database.create_table("documents", pq.read_table(folder / "documents.parquet"))
    table.create_index("cosine", vector_column_name="embedding", index_type="IVF_HNSW_SQ")
    table.create_fts_index("body")
    table.create_scalar_index("bucket")
    sys.exit()

table = database.open_table("documents")
for line in sys.stdin:
    words, vector, buckets = json.loads(line)
    started = time.perf_counter()
    if words:
        search = table.search(query_type="hybrid").vector(vector).text(words)
    else:
        search = table.search(vector)
    if buckets is not None:
        search = search.where(f"bucket < {buckets}", prefilter=True)
    found = search.distance_type("cosine").select(["id", "bucket", "body"]).limit(10).to_arrow()
    print(json.dumps([time.perf_counter() - started, found["id"].to_pylist()]), flush=True)
