"""The ways in which a check ends early, sorted by whose fault it is.

WrongAnswer     the target answered in good form, and not as the contract says
TargetBroke     the target crashed, hung, flooded or wrote junk
Blocked         the set-up failed, so the check never began
LeftOut         the check needs something that the target never claimed to have
KitFault        a mistake in a check or a world; never counted against the target
BadTarget       the target's file or command line cannot be used
"""


class WrongAnswer(AssertionError):
    """`compared` is the two as JSON values, where a path to their difference would help."""

    def __init__(
        self, expected: str, received: str, compared: tuple[object, object] | None = None
    ) -> None:
        super().__init__(f"expected {expected}, received {received}")
        self.expected = expected
        self.received = received
        self.compared = compared


class Leak(WrongAnswer):
    """An answer held a marker that is hidden from its caller."""


class TargetBroke(Exception):
    pass


class Blocked(Exception):
    """`optional` set-up is ours and not upstream's, so its lack never blocks a claim."""

    def __init__(self, cause: str, *, optional: bool = False) -> None:
        super().__init__(cause)
        self.optional = optional


class LeftOut(Exception):
    pass


class KitFault(Exception):
    pass


class BadTarget(Exception):
    pass
