"""The fuzz targets, on their seeds and on each input that once broke a parser."""

import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).with_name("fuzz.py")))
FINDINGS = {
    "json-rpc": [
        FUZZ["call"]("context.query", sql="SELECT 1", max_age={"a": "9" * 5000 + "d"}),
        FUZZ["call"]("context.query", sql="SELECT x'é'"),
    ],
    "target": ["command: !!bool x", 'command: !!int ""'],
}


@pytest.mark.parametrize("parser", FUZZ["PARSERS"])
def test_a_parser_accepts_its_input_or_refuses_it_in_its_own_way(parser):
    for text in FUZZ["SEEDS"][parser] + FINDINGS.get(parser, []):
        assert FUZZ["PARSERS"][parser](text.encode()) is None
