"""`serve`: serve the read tools over HTTP, to each caller under its own credential."""

import argparse
import re

from contextful_ref.base.errors import Refusal
from contextful_ref.cli.admission import add_admission_options, network_admission
from contextful_ref.cli.options import add_store_options, count, open_project
from contextful_ref.cli.serving import add_serving_options, open_reader
from contextful_ref.face.http import app, routes, server

_ADDRESS = re.compile(r"(?:\[([^\]]+)\]|([^:/\[\]]+)):([0-9]{1,5})")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+")


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    add_admission_options(parser)
    add_serving_options(parser)
    listener = parser.add_argument_group("listener", conflict_handler="resolve")
    listener.add_argument(
        "--http",
        required=True,
        type=_address,
        metavar="HOST:PORT",
        help="where to listen; port 0 takes a free one",
    )
    # These two are required, but the contract names the refusal, so argparse must not make it.
    listener.add_argument("--audience", default="", help="the audience that a credential must name")
    listener.add_argument(
        "--max-in-flight", default="", metavar="N", help="requests at once; one more gets 503"
    )
    listener.add_argument(
        "--trusted-origin",
        action="append",
        default=[],
        type=_origin,
        metavar="ORIGIN",
        help="admit requests whose `Origin` header is this; may be repeated (default: none)",
    )
    listener.add_argument(
        "--result-cache-bytes",
        type=count,
        metavar="N",
        help="memory for the results of tables that opt in (default: no result cache)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # spec: read.register.serve-declaration
    if not options.audience.strip():
        raise Refusal("ServeDeclarationMissing", "`serve` needs --audience")
    slots = int(options.max_in_flight) if options.max_in_flight.isdecimal() else 0
    # spec: read.register.serve-declaration
    if slots < 1:
        raise Refusal("ServeDeclarationMissing", "`serve` needs a --max-in-flight of 1 or more")
    project = open_project(options)
    admission = network_admission(options, project.directory)
    reader = open_reader(project, options)

    application = app.Application(routes.routes(reader, admission), slots, options.trusted_origin)
    server.serve(application, *options.http)


def _address(text: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text)
    if found is None or int(found[3]) > 65535:
        raise argparse.ArgumentTypeError(f"`{text}` is not like 127.0.0.1:8080 or [::1]:8080")
    return found[1] or found[2], int(found[3])


def _origin(text: str) -> str:
    """An origin as a browser writes it: in lower case, with no path and no default port."""
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise argparse.ArgumentTypeError(f"`{text}` is not like https://app.example.com")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
