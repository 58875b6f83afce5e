"""`context.files` and `context.file`: the parts behind a caller's tables, and one part's rows."""

import re
from urllib.parse import quote

from contextful_ref.base.errors import Refusal
from contextful_ref.base.layout import partition_directory
from contextful_ref.base.quoting import identifier, lowercase
from contextful_ref.read.ceilings import FACE_MAX_ROWS, Ceiling
from contextful_ref.read.projection import render
from contextful_ref.read.restriction import tenant_column
from contextful_ref.read.session import Session, asking_for
from contextful_ref.tools.tool import LIMIT, SHARED, Answer, Argument, Arguments, Tool, blocks

_RUN_PART = re.compile(r"tables/(?P<table>.+)/data/runs/[^/]+/[^/]+/[^/]+\.parquet")


def list_files(session: Session, arguments: Arguments) -> Answer:
    session = session.at(session.bounds.for_listing())
    # Paths are no rows of a table, so no grant's or table's row ceiling counts them.
    limits = session.ceilings([])._replace(rows=Ceiling(FACE_MAX_ROWS, "face"))
    listed: list[str] = []
    rows = []
    with asking_for(listed):
        # spec: read.register.file-listing
        for name in session.table_names():
            listed.append(name)
            rows += [(name, path) for path in _paths(session, name)]
        result = render(["table", "path"], rows, limits, blocks(session, arguments, limits.rows))
    return Answer(result, session.bounds.echo(), listed)


def _paths(session: Session, name: str) -> list[str]:
    """A table's paths, less those whose partition directories spell values that are hidden."""
    try:
        stored, viewer = session.stored(name), session.viewer(name)
    except Refusal as refusal:
        if refusal.identifier != "ReadNoBuildWithinHorizon":
            raise
        return []
    if stored.files.snapshot is None:
        return stored.files.paths
    restriction = session.restriction(stored)
    closed = {lowercase(quote(column, safe="")) for column in restriction.altered}
    rows_hidden = bool(stored.table.policy.rows or restriction.zone_conditions)
    own: set[str] = set()
    if viewer.tenants is not None:
        column = tenant_column(stored.table)
        own = {partition_directory(column, tenant) for tenant in viewer.tenants}
        # A tenant can be named like the directory of nulls, whose rows are nobody's.
        own.discard(partition_directory(column, None))

    def is_open(path: str) -> bool:
        in_snapshot = path.split("/data/snapshots/")[-1]
        directories = [part for part in in_snapshot.split("/") if "=" in part]
        if rows_hidden or any(lowercase(part.partition("=")[0]) in closed for part in directories):
            return not directories
        return not directories or viewer.tenants is None or directories[0] in own

    return [*filter(is_open, stored.files.paths)]


def preview_file(session: Session, arguments: Arguments) -> Answer:
    path = arguments["path"]
    shape = _RUN_PART.fullmatch(path)
    # spec: read.register.file-preview-target
    if shape is None or "\\" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise Refusal("FilePreviewNotATable", f"`{path}` is not the path of a run's part")
    whole = session.stored(shape["table"])
    run = next((run for run in whole.state.runs if path in run.paths), None)
    as_of = session.bounds.as_of
    if run is None or whole.table.name != run.table or (as_of and run.instant > as_of.last):
        raise Refusal("FilePreviewNotATable", f"`{path}` is not a committed part")
    part = whole.of_runs((run,))
    limits = session.ceilings([part])
    sql = f"SELECT * FROM {identifier(part.table.name)} ORDER BY _row_seq"
    columns, rows = session.fetch(sql, [session.relation(part)], limits)
    withheld = session.withheld([session.relation(whole)], limits)
    beside = blocks(session, arguments, limits.rows, withheld, sql=sql)
    return Answer(render(columns, rows, limits, beside), session.bounds.echo())


FILES = Tool("List the stored files of the tables that you may read.", SHARED, lambda _: list_files)

FILE = Tool(
    "Preview the rows of one run's file, under the same restrictions as its table.",
    {"path": Argument("string", "A path from context.files.", required=True), **LIMIT, **SHARED},
    lambda _: preview_file,
)
