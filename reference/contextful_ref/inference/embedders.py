"""Text to unit vectors: by hashing, by a model in process, or through the model endpoint."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextful_ref.base.arrays import Vectors, unit
from contextful_ref.base.words import terms, words
from contextful_ref.inference import local
from contextful_ref.manifest.blocks import HASHING, NamedModel
from contextful_ref.manifest.project import Project

HASHING_DIMENSIONS = 512


def embed(project: Project, embedder: NamedModel, model: str, texts: Sequence[str]) -> Vectors:
    """`model` is the embedder's own or a checkpoint's. A text with no direction gets NaNs."""
    if embedder.name == HASHING:
        return unit(np.array([_hashed(text) for text in texts]))
    if embedder.remote:
        # Imported late, since it loads `http.client` and TLS.
        from contextful_ref.inference.endpoint import Endpoint

        return unit(np.array(Endpoint(project).embeddings(model, texts)))
    return unit(local.load(project.directory, model).vectors(texts))


def _hashed(text: str) -> NDArray[Any]:
    digests = terms(words(text, "cjk"))
    # Signs make the words that collide cancel out on average.
    signs = np.where(digests >> 63, -1.0, 1.0)
    # spec: read.embed.default-embedder
    return np.bincount((digests % HASHING_DIMENSIONS).astype(np.int64), signs, HASHING_DIMENSIONS)
