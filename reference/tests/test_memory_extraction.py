import pytest
from contextful_ref.memory.extraction import Exhausted, Extractor


def test_a_model_that_repeats_its_instructions_gives_no_claim(tmp_path):
    """SmolLM2-135M-Instruct answers with the sketch of an answer that it was shown."""

    def repeat_the_sketch(messages):
        instructions = messages[0]["content"]
        return instructions[instructions.index("{") : instructions.rindex("}") + 1]

    with pytest.raises(Exhausted):
        Extractor(repeat_the_sketch, "small", ["supports"], tmp_path).extract("rows", 0)
