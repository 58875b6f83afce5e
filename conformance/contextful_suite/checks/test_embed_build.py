"""What a server says that it contains, and a client's way to insist on it."""

import re

from contextful_suite import advisory, duckdb_dialect, requirement
from contextful_suite.checks.listening import BUILD_NAMES, names_in
from contextful_suite.harness.answers import read_protocol_error
from contextful_suite.harness.client import GREETING


def greet(caller, require):
    return caller.request("initialize", {**GREETING, "require": require})


@requirement("read.embed.build-identity")
@duckdb_dialect
def test_a_server_that_runs_duckdb_reports_it(analyst):
    assert "duckdb" in names_in(analyst.result("initialize", GREETING))


@requirement("read.embed.build-identity")
def test_a_server_that_listens_reports_the_http_face(analyst):
    assert "http" in names_in(analyst.over("http").result("initialize", GREETING))


@requirement("read.embed.build-identity")
def test_the_handshake_agrees_with_the_version_output(cli):
    cli.declare({"notes": {}})

    printed = cli.succeed("--version").stdout
    greeted = cli.mcp(cli.mint(), initialize=False).result("initialize", GREETING)

    assert greeted["serverInfo"]["version"] in printed
    assert names_in(re.findall(r"\w+", printed)) <= names_in(greeted)


@requirement("read.embed.build-identity")
@advisory("upstream code")
def test_the_build_report_is_three_lists_of_known_names(analyst):
    build = analyst.result("initialize", GREETING)["contextful.build"]

    for kind, known in BUILD_NAMES.items():
        assert isinstance(build[kind], list)
        assert set(build[kind]) <= known


@requirement("read.embed.required-face#1,2")
def test_a_handshake_fails_for_each_name_that_is_not_reported(analyst):
    reported = sorted(names_in(analyst.result("initialize", GREETING)))
    absent = {"telepathy"}.union(*BUILD_NAMES.values()).difference(reported)
    absent |= {near for name in reported[:1] for near in (name[:-1], f"{name}2", name.upper())}
    absent |= {"", "backends", "faces"}

    for require in ([], reported, reported[::-1] * 2, *([name] for name in reported)):
        assert "result" in greet(analyst, require)
    for name in sorted(absent):
        for require in ([*reported, name], [name, *reported], [name]):
            response = greet(analyst, require)

            assert "error" in response
            assert read_protocol_error(response["error"]).identifier == "RequiredFaceAbsent"


@requirement("read.embed.required-face")
@advisory("upstream code")
def test_an_unmet_or_malformed_requirement_is_an_invalid_parameter(analyst):
    unmet = greet(analyst, ["telepathy"])["error"]
    malformed = greet(analyst, "duckdb")["error"]

    assert (unmet["code"], malformed["code"]) == (-32602, -32602)
    assert unmet["message"].startswith("RequiredFaceAbsent")
