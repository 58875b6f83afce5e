"""Every way in which the reference says no.

ContextfulError       a cause that the user can mend; printed, never a traceback
├── Refusal           one that the contract names with an identifier
└── InvalidArguments  a tool call of the wrong shape; JSON-RPC -32602

Any other exception is a defect in the reference.
"""


class ContextfulError(Exception):
    """A failure whose message names its cause."""

    tables: frozenset[str] = frozenset()
    """Those that a refused call had asked for, which its audit entry lists."""


class Refusal(ContextfulError):
    """A failure with a contract identifier, such as `TableFunctionRefused`."""

    def __init__(self, identifier: str, detail: str) -> None:
        super().__init__(f"{identifier}: {detail}")
        self.identifier = identifier
        self.detail = detail


class InvalidArguments(ContextfulError):
    """A missing, unknown or mistyped argument."""
