"""Splits a run's files of checks among the jobs of a CI matrix."""

import re
from argparse import ArgumentTypeError
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from contextful_suite.harness.outcomes import Evidence

from contextful_kit.trace.markers import Marker

ELSEWHERE = Evidence(cause="another shard runs this check")


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        written = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
        if not written or not 1 <= int(written[1]) <= int(written[2]):
            raise ArgumentTypeError("must be I/N, with I from 1 to N, such as 2/4")
        return cls(int(written[1]), int(written[2]))

    def files_of(self, claims: Iterable[Marker]) -> set[Path]:
        """The files are dealt in turn, longest first, and alike on every machine."""
        lengths = Counter(claim.file for claim in claims)
        in_order = sorted(lengths, key=lambda file: (-lengths[file], file.name))
        return set(in_order[self.number - 1 :: self.count])

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"
