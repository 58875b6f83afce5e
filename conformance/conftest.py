"""Lets plain `pytest conformance` load the plugin that `contextful-kit run` passes by name."""

import pytest

# These judge a running deployment, and only `contextful-kit run --url` has one.
collect_ignore = ["contextful_suite/attached"]


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.import_plugin("contextful_suite.harness.plugin")
