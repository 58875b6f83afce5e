"""The specification as data: `load()["read.guard.table-function"].statement`."""

from contextful_kit.spec._corpus import load, read
from contextful_kit.spec._model import (
    PROFILES,
    Operation,
    Requirement,
    Scenario,
    Spec,
    SpecError,
)

__all__ = ["PROFILES", "Operation", "Requirement", "Scenario", "Spec", "SpecError", "load", "read"]
