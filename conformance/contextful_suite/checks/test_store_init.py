"""store.init: naming a project, and finding it again."""

import re
import tomllib

from contextful_suite import requirement
from contextful_suite.checks.store_files import contents, overwrite

UUID_4 = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
HANDWRITTEN = "# Kept  as   written.\n[[pipeline.tables]]\nname   = 'notes'  # the only table\n"
TWO_VERSIONS = [{"id": "a", "version": 1}, {"id": "a", "version": 2}]


def manifest_text(cli):
    return (cli.directory / "contextful.toml").read_bytes().decode()


def manifest(cli):
    return tomllib.loads(manifest_text(cli))


def folder(cli, path):
    (cli.directory / path).mkdir(parents=True)
    return path


@requirement("store.init.declaration-file")
def test_init_names_the_project_and_makes_its_store(cli):
    cli.succeed("init", "team/kit")

    assert manifest(cli)["project"]["name"] == "team/kit"
    assert (cli.directory / ".contextful/context/team/kit").is_dir()


@requirement("store.init.declaration-file#2")
def test_init_keeps_every_byte_of_an_existing_manifest(cli):
    cli.write("contextful.toml", HANDWRITTEN)

    cli.succeed("init", "kit")

    assert HANDWRITTEN in manifest_text(cli)
    assert manifest(cli)["project"]["name"] == "kit"


@requirement("store.init.repeat")
def test_a_second_init_changes_nothing(cli):
    cli.succeed("init", "kit", "--authoring-posture", "per_request")
    before = contents(cli.directory, "*")

    cli.succeed("init", "kit", "--authoring-posture", "per_request")

    assert contents(cli.directory, "*") == before


@requirement("store.init.name-conflict")
def test_init_does_not_rename_a_project(cli):
    cli.succeed("init", "kit")

    refusal = cli.refusal("init", "other")

    assert "StoreProjectConflict" in refusal.identifiers
    assert manifest(cli)["project"]["name"] == "kit"


@requirement("store.init.name-conflict#2")
def test_a_project_name_is_made_of_safe_segments(cli):
    for name in ("two words", "a//b", "a/./b", "a/../b"):
        assert "StoreProjectNameInvalid" in cli.refusal("init", name).identifiers

    cli.succeed("init", "Team-1/v2.0_b")


@requirement("store.init.posture")
def test_init_adds_the_authoring_posture_above_the_first_header(cli):
    cli.write("contextful.toml", HANDWRITTEN)

    cli.succeed("init", "kit", "--authoring-posture", "session")

    assert manifest(cli).get("authoring_posture") == "session"


@requirement("store.init.posture")
def test_init_keeps_a_declared_authoring_posture(cli):
    cli.write("contextful.toml", 'authoring_posture = "session"\n')

    cli.succeed("init", "kit", "--authoring-posture", "per_request")

    assert manifest(cli).get("authoring_posture") == "session"


@requirement("store.init.store-identity")
def test_two_stores_of_one_name_have_different_uuids(cli):
    identities = []
    for place in ("east", "west"):
        cli.succeed("init", "kit", directory=folder(cli, place))
        file = cli.directory / place / ".contextful/context/kit/store-id"
        identities.append(file.read_text(encoding="utf-8").strip().lower())

    for identity in identities:
        assert re.fullmatch(UUID_4, identity)
    assert identities[0] != identities[1]


@requirement("store.init.discovery")
def test_a_verb_uses_the_nearest_manifest_above_it(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "outer"}], run="outer")
    cli.write("inner/contextful.toml", manifest_text(cli))
    cli.succeed(*cli.landing("notes", [{"id": "inner"}], run="inner"), directory="inner")
    listing = ("context", "files", "notes")

    from_outer = cli.succeed(*listing, directory=folder(cli, "docs/drafts"))
    from_inner = cli.succeed(*listing, directory=folder(cli, "inner/docs"))

    assert "/outer/" in from_outer.stdout
    assert "/inner/" in from_inner.stdout


@requirement("store.init.default-declaration")
def test_a_named_project_is_not_looked_for_in_folders_above(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}])
    listing = ("context", "files", "notes", "--project", cli.name)

    here = cli.succeed(*listing)
    below = cli.run(*listing, directory=folder(cli, "docs"))

    assert len(here.lines) == 1
    assert here.lines[0] not in below.stdout


@requirement("store.init.default-declaration")
def test_a_named_project_reads_the_local_manifest_unless_given_another(cli):
    cli.declare({"notes": {"primary_key": ["id"]}})
    cli.write("unkeyed.toml", HANDWRITTEN)
    cli.land("notes", TWO_VERSIONS)

    assert len(cli.query("SELECT id FROM notes").rows) == 1
    assert len(cli.query("SELECT id FROM notes", declaration="unkeyed.toml").rows) == 2


@requirement("store.init.undiscovered")
def test_a_verb_with_no_manifest_above_it_is_refused(cli):
    assert "StoreProjectUndiscovered" in cli.refusal("context", "files", "notes").identifiers


@requirement("store.init.undiscovered")
def test_the_search_for_a_manifest_stops_at_one_that_names_no_project(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"id": "a"}])
    cli.write("inner/contextful.toml", HANDWRITTEN)
    cli.succeed("context", "files", "notes")

    refusal = cli.refusal("context", "files", "notes", directory="inner")

    assert "StoreProjectUndiscovered" in refusal.identifiers


@requirement("store.init.identity-invalid")
def test_an_owner_credential_needs_a_well_formed_store_identity(cli):
    cli.succeed("init", "kit")
    cli.mint(owner=True)

    overwrite(cli.store / "store-id", "not an identity\n")

    assert "StoreIdentityInvalid" in cli.refusal(*cli.minting(owner=True)).identifiers


@requirement("store.init.identity-invalid")
def test_an_owner_credential_needs_a_store(cli):
    cli.declare()
    cli.mint()

    assert "StoreIdentityInvalid" in cli.refusal(*cli.minting(owner=True)).identifiers
