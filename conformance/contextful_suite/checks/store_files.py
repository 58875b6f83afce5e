"""What the checks of the store share: its folders, its listings and its small JSON files."""

import json
import re

from contextful_suite.harness.errors import Blocked
from contextful_suite.harness.project import NODE


def files(cli, table):
    """The paths that `context files` prints."""
    return cli.succeed("context", "files", table, "--project", cli.name).lines


def has_snapshot(cli, table):
    """Whether `context files` lists a part of a snapshot for the table."""
    return any("/data/snapshots/" in path for path in files(cli, table))


def listed_snapshots(caller, **bound):
    """The ids in a caller's listing. No tool gives a corpus's ids but in paths, which may vary."""
    paths = [str(cell) for row in caller.call("context.files", **bound).rows for cell in row]
    found = set(re.findall(r"snapshot-\d+", " ".join(paths)))
    if not found and paths and not any("/data/runs/" in path for path in paths):
        raise Blocked("the target's paths do not spell the ids of snapshots", optional=True)
    return found


def ids(cli, table):
    """The table's `id` column, sorted."""
    return sorted(cli.query(f'SELECT id FROM "{table}"').column("id"))


def run_folder(cli, table, run):
    return cli.store / "tables" / table / "data/runs" / run / NODE


def snapshot_folder(cli, table):
    """The folder of the snapshot that the table's pointer names."""
    folder = cli.store / "tables" / table
    return folder / "data/snapshots" / read_json(folder / "_pointer.json")["snapshot_id"]


def contents(folder, *patterns):
    """The bytes of each file beneath a folder whose name matches, to compare before and after."""
    found = (path for pattern in patterns for path in folder.rglob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def read_json(file):
    return json.loads(file.read_bytes())


def overwrite(file, text):
    # A store may keep its committed files read-only.
    file.unlink()
    file.write_text(text, encoding="utf-8")


def amend_json(file, **members):
    overwrite(file, json.dumps({**read_json(file), **members}))


def require_accepted_declarations(cli):
    """For declarations whose exact form upstream has not stated: refusing them blocks no claim."""
    if cli.run("pipeline", "validate", "--project", cli.name).status != 0:
        raise Blocked("the target does not accept declarations in this form", optional=True)
    cli.note_optional("declarations in this form")


def landing_or_fold_refusal(cli, table, rows, **landing):
    """For a refusal that the contract lets either step give."""
    landed = cli.run(*cli.landing(table, rows, **landing))
    if landed.status != 0:
        return landed
    return cli.refusal("context", "compact", table, "--project", cli.name)
