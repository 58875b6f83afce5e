"""Markers, fixture makers and matchers: what `from contextful_suite import ...` offers."""

from typing import Any

import pytest

from contextful_suite.harness.answers import Answer, Refusal
from contextful_suite.harness.client import Client
from contextful_suite.harness.holder import Holder
from contextful_suite.harness.jsonrpc import query_message, request_message, tool_message
from contextful_suite.harness.letter_case import EitherCase
from contextful_suite.harness.matchers import echo_of, exactly, same_instant, unordered
from contextful_suite.harness.twins import Probe, Twins
from contextful_suite.harness.world import World, Worlds

__all__ = [
    "Answer",
    "EitherCase",
    "Holder",
    "Probe",
    "Refusal",
    "advisory",
    "duckdb_dialect",
    "echo_of",
    "exactly",
    "invented",
    "needs",
    "query_message",
    "request_message",
    "requirement",
    "same_instant",
    "shared_caller",
    "shared_twins",
    "shared_world",
    "slow",
    "tool_message",
    "unordered",
]

slow = pytest.mark.slow
invented = pytest.mark.invented
duckdb_dialect = pytest.mark.duckdb_dialect


def requirement(*ids: str) -> pytest.MarkDecorator:
    """Claim that this check fails if any of these requirements is broken.

    A bare ID stands for its statement's first sentence; `ID#2` and `ID#1,3` name others."""
    return pytest.mark.requirement(*dict.fromkeys(each.partition("#")[0] for each in ids))


def needs(*profiles: str) -> pytest.MarkDecorator:
    """Leave a check out unless these profiles are claimed beside those of its requirements."""
    return pytest.mark.needs(*profiles)


def advisory(source: str) -> pytest.MarkDecorator:
    """Mark a check of a detail that only `source` shows, such as "upstream code"."""
    return pytest.mark.advisory(source)


def shared_world(name: str) -> Any:
    """Make a fixture for a read-only world: `shop = shared_world("shop")`."""

    def world(worlds: Worlds) -> World:
        return worlds.shared(name)

    return pytest.fixture(world)


def shared_twins(name: str) -> Any:
    """Make a fixture for a pair of twin worlds: `twins = shared_twins("secrets")`."""

    def twins(worlds: Worlds) -> Twins:
        return Twins(worlds, name)

    return pytest.fixture(twins)


def shared_caller(world: str, name: str) -> Any:
    """Make a fixture for a read-only world's caller: `clerk = shared_caller("shop", "clerk")`."""

    def caller(worlds: Worlds) -> Client:
        return worlds.shared(world).caller(name)

    return pytest.fixture(caller)
