"""Landings and folds in several processes, beside readers in others. `WRITER_RUNS` lengthens it."""

import json
import os
import subprocess
import sys
from pathlib import Path

WRITERS, RUNS, ROWS = 3, int(os.environ.get("WRITER_RUNS", "8")), 50
TABLE = '[[pipeline.tables]]\nname = "ticks"\nprimary_key = ["id"]\nfold_max_unfolded_runs = 5\n'
WRITER = f"""
import sys
from pathlib import Path
from contextful_ref.cli import main

for number in range({RUNS}):
    run = f"w{{sys.argv[1]}}-{{number}}"
    Path(run + ".csv").write_text("id\\n" + "".join(f"{{run}}-{{n}}\\n" for n in range({ROWS})))
    if main(["context", "land", "ticks", f"--rows={{run}}.csv", "--run-id", run, "--site-id=hq"]):
        sys.exit(1)
"""


def test_no_commit_is_lost_no_read_is_torn_and_no_sequence_has_a_gap(verb, start_server):
    with Path("contextful.toml").open("a") as manifest:
        manifest.write(TABLE)
    readers = [start_server(), start_server()]
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)]) for n in range(WRITERS)]
    heard, after, counts, calls, is_last = [], {}, [], 0, False

    while not is_last:
        is_last = all(writer.poll() is not None for writer in writers)
        # Each call goes to the other process, which must know all that this one did.
        readers.reverse()
        polled = readers[0].call("context.subscribe", tables=["ticks"], after=after)
        heard += [each["frontier"]["commit_seq"] for each in polled["messages"]]
        after = polled["after"]
        counted = readers[1].call("context.query", sql="SELECT count(*)::INTEGER FROM ticks")
        counts.append(counted["rows"][0][0])
        calls += 2
        assert counts[-1] % ROWS == 0
        assert counts[-1] >= len(heard) * ROWS

    assert [writer.returncode for writer in writers] == [0] * WRITERS
    assert heard == list(range(1, WRITERS * RUNS + 1))
    assert counts == sorted(counts)
    assert counts[-1] == WRITERS * RUNS * ROWS
    assert "snapshots" in verb("context", "files", "ticks")
    assert json.loads(verb("audit", "verify"))["seq"] == calls
