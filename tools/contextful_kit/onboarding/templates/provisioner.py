"""Sets up the kit's worlds on your server. Any language will do; this is only a start.

The kit writes one JSON request to a line of stdin, and reads one answer from a line of stdout.
Write the steps from the top down, and run `contextful-kit doctor` after each. The kit's
docs/driver.md has every member, and the further steps that other profiles need.

request["world"] is a folder that starts empty and is yours to fill. Many are live at once.
"""

import json
import os
import sys
import traceback
from typing import Any

Json = dict[str, Any]


def hello(request: Json) -> Json:
    return {"steps": list(STEPS), "transports": ["stdio"], "profiles": ["sql"]}


def declare(request: Json) -> Json:
    """Declare request["tables"], such as {"orders": {"primary_key": ["id"]}}; return {}.

    request["declarations"] holds the manifest's other keys. Raise on a key that you do not
    enforce. A later call carries the whole set again, and keeps the rows.
    """
    raise NotImplementedError


def land(request: Json) -> Json:
    """Commit request["rows"] to request["table"] as the run request["run"]; return {}.

    Act as if the clock read request["at"]. A running server must see the rows at its next call.
    """
    raise NotImplementedError


def credential(request: Json) -> Json:
    """Return {"credential": "any string"} for request["subject"] and request["grants"].

    A grant is such as {"actions": ["read"], "tables": ["shop/*"]}. The credential lasts for
    request["lifetime_seconds"].
    """
    raise NotImplementedError


def serve(request: Json) -> Json:
    """Start nothing: say how the kit can start an MCP server for request["credential"].

    return {
        "command": ["/path/to/server", "--stdio"],
        "variables": {"TOKEN": request["credential"], "PEPPER": request["pepper"]},
        "directory": request["world"],
    }
    """
    raise NotImplementedError


def fold(request: Json) -> Json:
    """Fold the runs of request["table"] into a snapshot, as of request["at"]; return {}."""
    raise NotImplementedError


STEPS = {"declare": declare, "land": land, "credential": credential, "serve": serve, "fold": fold}


def answer(request: Json) -> Json:
    step = request["step"]
    try:
        return {"ok": True, **(hello if step == "hello" else STEPS[step])(request)}
    except NotImplementedError:
        return {"ok": False, "error": f"write the function `{step}` in {__file__}"}
    except Exception as error:
        traceback.print_exc()
        return {"ok": False, "error": repr(error)}


def main() -> None:
    # Only answers may reach the kit, so what a step or its children print goes to stderr.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin.buffer:
            print(json.dumps(answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
