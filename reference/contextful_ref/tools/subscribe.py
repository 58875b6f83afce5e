"""`context.subscribe`: a poll for the runs committed since a position."""

from contextful_ref.base.errors import InvalidArguments, Refusal
from contextful_ref.read.projection import render_whole
from contextful_ref.read.session import Session, asking_for
from contextful_ref.store.notifications import poll
from contextful_ref.tools.tool import PIN, ZONE, Answer, Argument, Arguments, Tool, strings


def subscribe(session: Session, arguments: Arguments) -> Answer:
    # That a run has arrived is itself news from beyond the horizon.
    # spec: read.subscribe.horizon-refusal
    if session.bounds.horizon is not None:
        raise Refusal("SubscriptionUnderHorizon", "a credential with a horizon cannot subscribe")
    tables, after = strings(arguments, "tables"), arguments.get("after", {})
    if not tables or len(set(tables)) < len(tables):
        raise InvalidArguments("`tables` must name one table or more, each once")
    if not all(name in tables and isinstance(at, str | None) for name, at in after.items()):
        raise InvalidArguments("`after` must map tables from `tables` to positions")
    with asking_for(tables):
        states = {name: session.state(name) for name in tables}
        messages, positions = poll(states, after)
        return Answer(render_whole({"messages": messages, "after": positions}, None), {}, tables)


SUBSCRIBE = Tool(
    "Poll for the runs committed to some tables, in commit order and without their rows. "
    "Send the answer's `after` with the next poll to get each run once.",
    {
        "tables": Argument("array", "The names of the tables to watch.", required=True),
        "after": Argument("object", "From a table to the position that the last poll gave."),
        **ZONE,
        **PIN,
    },
    lambda _: subscribe,
)
