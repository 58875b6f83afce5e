"""Run a command in the checkout's own virtual environment, which is made on first use.

    python3 tools/bootstrap.py [--dev] COMMAND [ARGUMENT]...

This file needs only the standard library, and still starts on a Python too old for the kit.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".kit"
ENVIRONMENT = HOME / "venv"
PYTHON = ENVIRONMENT / "bin" / "python"
LOCK_FILE = ROOT / "requirements.lock"
OLDEST = (3, 11)
NO_VERDICT = 2


def main() -> None:
    dev = sys.argv[1:2] == ["--dev"]
    command = sys.argv[1 + dev :]
    if not command:
        fail("usage: bootstrap.py [--dev] COMMAND [ARGUMENT]...")
    try:
        if not is_ready(dev):
            HOME.mkdir(exist_ok=True)
            with (HOME / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # two first runs may start together
                if not is_ready(dev):
                    install(dev)
        os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
        os.execvp(command[0], command)
    except OSError as error:
        fail(f"cannot run {command[0]}: {error}")


def stamp(dev: bool) -> Path:
    """Return the file whose presence says that today's dependencies are installed."""
    # The path counts too: a moved or copied environment still points at the old checkout.
    inputs = [bytes(ROOT), (ROOT / "pyproject.toml").read_bytes(), LOCK_FILE.read_bytes()]
    digest = hashlib.sha256(b"\0".join(inputs)).hexdigest()[:16]
    return ENVIRONMENT / f"installed-{digest}{'-dev' if dev else ''}"


def is_ready(dev: bool) -> bool:
    return PYTHON.exists() and stamp(dev).exists()


def install(dev: bool) -> None:
    print(f"Installing the locked dependencies into {ENVIRONMENT} (once).", file=sys.stderr)
    if not is_ready(dev=False):
        step(
            [interpreter(), "-m", "venv", "--clear", str(ENVIRONMENT)],
            "Python could not make a virtual environment; on Debian, install python3-venv",
        )
    pip = [str(PYTHON), "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    if not sys.dont_write_bytecode:
        pip.append("--no-compile")  # Python compiles the few modules that get used, when they are
    step(
        [*pip, "--constraint", LOCK_FILE.name, "--editable", ".[dev]" if dev else "."],
        "pip could not install the dependencies; its message is above",
    )
    if sys.dont_write_bytecode:
        compile_checkout()
    stamp(dev=False).touch()
    stamp(dev).touch()


def compile_checkout() -> None:
    """Do once, as pip has for the dependencies, what each process of each run would do again."""
    for words in (
        "compileall conformance fixtures reference tools",
        "pytest --collect-only -p no:cacheprovider conformance/contextful_suite",
    ):
        # -E overrides PYTHONDONTWRITEBYTECODE. A fault in the code is for the command to report.
        subprocess.run([PYTHON, "-E", "-m", *words.split()], cwd=ROOT, capture_output=True)


def interpreter() -> str:
    if sys.version_info >= OLDEST:
        return sys.executable
    names = (f"python3.{minor}" for minor in range(OLDEST[1], OLDEST[1] + 10))
    found = next(filter(None, map(shutil.which, names)), None)
    return found or fail(f"Python 3.11 or newer is needed; python3 is {sys.version.split()[0]}")


def step(command: "list[str]", complaint: str) -> None:
    # Standard input and output belong to the command that the user asked for.
    if subprocess.call(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        fail(complaint)


def fail(message: str) -> NoReturn:
    print(f"set-up: {message}", file=sys.stderr)
    sys.exit(NO_VERDICT)


if __name__ == "__main__":
    main()
