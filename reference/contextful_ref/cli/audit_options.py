"""The flag by which a verb that reads signs its audit entries."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from contextful_ref.manifest.project import Project

if TYPE_CHECKING:
    from contextful_ref.audit.chain import AuditChain


def add_audit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--issuer-key",
        type=Path,
        metavar="FILE",
        help="the seed that signs the audit chain; needed once the chain is anchored",
    )


def stated_pins(options: argparse.Namespace) -> str | None:
    pins: str | None = options.public_key
    return environment_pins() if pins is None else pins


def environment_pins() -> str | None:
    return os.environ.get("CONTEXTFUL_ISSUER_PUBKEY", "").strip() or None


def open_audit(project: Project, options: argparse.Namespace) -> "AuditChain":
    """Open the project's chain and check its end. `options` also has the admission flags."""
    from contextful_ref.audit.chain import AuditChain

    signer = None
    if options.issuer_key is not None:
        from contextful_ref.audit.signing import Signer
        from contextful_ref.authority.keys import load_key, parse_pins

        signer = Signer(load_key(options.issuer_key), parse_pins(stated_pins(options)))
    return AuditChain(project.directory, signer)
