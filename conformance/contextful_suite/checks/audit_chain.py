"""What the checks of the audit chain share: its files, and its digests worked out afresh."""

import hashlib
import json
from decimal import Decimal

from contextful_suite.checks.store_files import overwrite
from contextful_suite.harness.answers import parse_json
from contextful_suite.harness.errors import WrongAnswer

FOLDER = ".contextful/audit"
NOTE = "SELECT note FROM notes"


def land_a_note(cli):
    cli.declare({"notes": {}})
    cli.land("notes", [{"note": "kept"}])


def canonical(value):
    """RFC 8785: no white space, keys in UTF-16 order, and numbers as ECMAScript writes them."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{canonical(key)}:{canonical(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if isinstance(value, float):
        shortest = Decimal(repr(value or 0)).normalize()
        return format(shortest, "f" if -7 < shortest.adjusted() < 21 else "e")
    return json.dumps(value, ensure_ascii=False)


def digest(value):
    return "sha256:" + hashlib.sha256(canonical(value).encode()).hexdigest()


def entry_digest(entry):
    return digest({name: entry[name] for name in ("format", "seq", "prev_hash", "attributes")})


def segment_files(cli):
    return sorted(
        file for file in (cli.directory / FOLDER).glob("segments/*.jsonl") if file.is_file()
    )


def entries_in(file):
    try:
        return [parse_json(line) for line in file.read_bytes().splitlines()]
    except ValueError:
        raise WrongAnswer("one JSON entry to a line", f"something else in {file.name}") from None


def entries(cli):
    return [entry for file in segment_files(cli) for entry in entries_in(file)]


def reads(cli):
    """The attributes of each read's entry. A target may record other events too."""
    recorded = (entry["attributes"] for entry in entries(cli))
    return [attributes for attributes in recorded if "contextful.read.outcome" in attributes]


def rewrite(file, kept):
    overwrite(file, "".join(canonical(entry) + "\n" for entry in kept))


def choose_segment_size(cli, size):
    """Begin the chain with a header of our own, so that a few reads fill a segment."""
    header = {"format": 1, "digest": "sha256", "segment_entries": size}
    cli.write(f"{FOLDER}/header.json", canonical(header))


def record_reads(cli, count):
    """Leave `count` reads in the chain, and no server running."""
    server = cli.mcp(cli.mint())
    for _ in range(count):
        server.describe()
    server.finish()


def auditing(cli, verb, *words):
    return ["audit", verb, "--project", cli.name, *words]
