"""The flags that spell a grant, shared by `token mint` and `token attenuate`."""

import argparse
import json

from contextful_ref.authority.grant import ACTIONS, CEILINGS, LARGEST_CEILING, Grant, Tenant
from contextful_ref.base.errors import ContextfulError
from contextful_ref.cli.options import flag


def add_grant_options(parser: argparse.ArgumentParser, defaults: str) -> None:
    grant = parser.add_argument_group(
        "grant", f"--action, --table and --template may be repeated; {defaults}"
    )
    grant.add_argument("--action", action="append", default=[], help=", ".join(ACTIONS))
    grant.add_argument("--table", action="append", default=[], help="a name, `prefix*` or `*`")
    grant.add_argument("--template", action="append", default=[], help="a template's id, or `*`")
    grant.add_argument(
        "--tenant",
        action="append",
        default=[],
        type=_tenant,
        metavar="TABLE=VALUE",
        help="confine TABLE to rows whose first partition column is VALUE",
    )
    grant.add_argument("--horizon", metavar="INSTANT", help="hide all that was published later")
    for ceiling in CEILINGS:
        grant.add_argument(flag(ceiling), type=positive, metavar="N")


def flagged_grant(options: argparse.Namespace) -> Grant:
    # To let the last one win would leave the other tables unscoped.
    if len(options.tenant) > 1:
        raise ContextfulError("a grant has one --tenant; mint one --grant for each scoped table")
    return Grant(
        actions=tuple(options.action),
        tables=tuple(options.table),
        templates=tuple(options.template),
        tenant=Tenant(*options.tenant[0]) if options.tenant else None,
        horizon=options.horizon,
        **{ceiling: getattr(options, ceiling) for ceiling in CEILINGS},
    )


def written_grant(text: str) -> Grant:
    try:
        written = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ContextfulError(f"--grant is not JSON: {error}") from None
    if not isinstance(written, dict):
        raise ContextfulError('--grant takes an object, such as {"tables": ["orders"]}')
    return Grant.from_json(written)


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= LARGEST_CEILING):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 2^63 - 1")
    return int(text)


def _tenant(text: str) -> tuple[str, str]:
    table, equals, value = text.partition("=")
    if not (table and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not TABLE=VALUE")
    return table, value


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(members)) < len(members):
        raise ValueError("an object states a member twice")
    return dict(members)
