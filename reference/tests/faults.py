"""Runs a verb in a fork that meets a fault at its nth change to a file.

    python faults.py kill|full|timed|none VERB...

Each line of input gives n and a folder, and is answered with the fork's exit status. After `full`
has struck, every further write fails too, while deletions still work. Under `timed`, the fork is
killed after n microseconds, whatever it is doing.
"""

import errno
import os
import signal
import sys
import time

import contextful_ref.cli.context
import contextful_ref.erasure.erase
import contextful_ref.memory.synthesis
import contextful_ref.models.build
import contextful_ref.sidecars.build
from contextful_ref.cli import main

UNREACHED = 100
CHANGES = {
    "kill": ("replace", "rename", "write", "pwrite", "unlink", "rmdir"),
    "full": ("replace", "rename", "write", "pwrite", "fsync", "mkdir"),
}


def run_until(fault, steps, words):
    def counted(change):
        def attempt(*arguments, **keywords):
            nonlocal steps
            if (steps := steps - 1) >= 0:
                return change(*arguments, **keywords)
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        return attempt

    for name in CHANGES.get(fault, ()):
        setattr(os, name, counted(getattr(os, name)))
    sys.stdout = sys.stderr
    status = main(words)
    return UNREACHED if steps >= 0 and status == 0 else status


if __name__ == "__main__":
    contextful_ref.cli.build_parser(sys.argv[2])
    for line in sys.stdin:
        steps, _, folder = line.strip().partition(" ")
        if child := os.fork():
            if sys.argv[1] == "timed":
                time.sleep(int(steps) / 1e6)
                os.kill(child, signal.SIGKILL)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            os.chdir(folder)
            os.environ["TMPDIR"] = folder
            os._exit(run_until(sys.argv[1], int(steps), sys.argv[2:]))
