"""Transformer models run in process, from ONNX files in a folder or on the model hub."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextful_ref.base.errors import ContextfulError

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("1_Pooling/config.json", "sentence_bert_config.json")
_MAX_TOKENS = 512
_TEXTS_AT_A_TIME = 8


class LocalModel:
    def __init__(self, folder: Path) -> None:
        # Imported late, since these are heavy, and an extra that may be missing.
        from onnxruntime import InferenceSession, SessionOptions
        from tokenizers import Tokenizer, Truncation

        graph = next((folder / each for each in _GRAPHS if (folder / each).is_file()), None)
        if graph is None:
            raise ContextfulError(f"it has neither {' nor '.join(_GRAPHS)}")
        self._settings: dict[str, Any] = {}
        for path in filter(Path.is_file, (folder / name for name in _SETTINGS)):
            self._settings |= json.loads(path.read_text(encoding="utf-8-sig"))
        options = SessionOptions()
        # Threads that spin between calls would take the cores from the SQL engine.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding = None
        tokenizer.truncation = Truncation(self._settings.get("max_seq_length", _MAX_TOKENS))
        self._tokenizer = tokenizer.compile()

    def vectors(self, texts: Sequence[str]) -> NDArray[Any]:
        pooled: dict[int, Any] = {}
        for places, states, mask in self._run(texts):
            if self._settings.get("pooling_mode_cls_token"):
                mask[:, 1:] = 0
            pooled.update(zip(places, (states * mask[:, :, None]).sum(axis=1), strict=True))
        return np.array([pooled[place] for place in range(len(texts))])

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        scores = np.zeros(len(texts))
        for places, logits, _ in self._run([(query, text) for text in texts]):
            scores[places] = logits[:, -1]
        return list(scores)

    def _run(self, inputs: Sequence[Any]) -> Iterator[tuple[list[int], Any, Any]]:
        encoded = self._tokenizer.encode_batch(list(inputs))
        # Texts of like length go together, so that little is spent on padding.
        order = sorted(range(len(encoded)), key=lambda place: len(encoded[place]))
        for start in range(0, len(order), _TEXTS_AT_A_TIME):
            places = order[start : start + _TEXTS_AT_A_TIME]
            batch = [encoded[place] for place in places]
            offered = {
                "input_ids": _padded([each.ids for each in batch]),
                "attention_mask": _padded([each.attention_mask for each in batch]),
                "token_type_ids": _padded([each.type_ids for each in batch]),
            }
            fed = {each.name: offered[each.name] for each in self._session.get_inputs()}
            yield places, self._session.run(None, fed)[0], offered["attention_mask"]


def _padded(rows: list[list[int]]) -> NDArray[np.int64]:
    width = max(1, *map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows], np.int64)


@lru_cache(8)
def load(directory: Path, model: str) -> LocalModel:
    """`model` is a folder, relative to `directory`, or else a name on the hub."""
    try:
        if (directory / model).is_dir():
            return LocalModel(directory / model)
        # Imported late, since a model in a folder does not need the hub's client.
        from huggingface_hub import snapshot_download

        needed = [*_GRAPHS, *_SETTINGS, "tokenizer.json"]
        return LocalModel(Path(snapshot_download(model, allow_patterns=needed)))
    except ImportError:
        raise ContextfulError(f"`{model}` needs the `models` extra to be installed") from None
    except Exception as error:  # The three libraries share no narrower base.
        raise ContextfulError(f"the model `{model}` cannot be loaded: {error}") from None
