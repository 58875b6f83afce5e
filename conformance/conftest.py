"""Lets plain `pytest conformance` load the plugin that `contextful-kit run` passes by name."""

import pytest


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.import_plugin("contextful_suite.harness.plugin")
