import numpy as np
import onnx
import pytest
from contextful_ref.base.errors import ContextfulError
from contextful_ref.inference import local
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = {"[UNK]": [9, 9], "kite": [1, 0], "glider": [0, 1]}


def write_model(folder, *further_nodes, output="states"):
    """A model that looks each word up. Padding is `[UNK]`, which would swamp a careless sum."""
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(folder / "tokenizer.json")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"]), *further_nodes],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(list(WORDS.values()), np.float32), "table")],
    )
    opsets = [helper.make_opsetid("", 11)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")


def test_vectors_come_in_the_order_of_their_texts_and_ignore_padding(tmp_path):
    write_model(tmp_path / "m")
    texts = ["kite " * n + "glider" for n in range(20, 0, -1)]

    vectors = local.load(tmp_path, "m").vectors(texts)

    assert vectors.tolist() == [[n, 1] for n in range(20, 0, -1)]


def test_a_cross_encoder_scores_each_pair(tmp_path):
    total = helper.make_node("ReduceSum", ["states"], ["logits"], axes=[1], keepdims=0)
    write_model(tmp_path / "m", total, output="logits")

    scores = local.load(tmp_path, "m").scores("glider", ["glider kite", "kite kite"])

    assert scores == [2, 1]


def test_a_folder_without_a_graph_is_named(tmp_path):
    (tmp_path / "empty").mkdir()

    with pytest.raises(ContextfulError, match=r"`empty` cannot be loaded.*model\.onnx"):
        local.load(tmp_path, "empty")
