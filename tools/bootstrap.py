"""Run a command in the checkout's own virtual environment, which is made on first use.

    python3 tools/bootstrap.py [--dev] COMMAND [ARGUMENT]...

This file needs only the standard library, and starts on a Python too old or too new for the
reference server. It then finds another on the machine, or fetches one into the checkout.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".kit"
ENVIRONMENT = HOME / "venv"
PYTHON = ENVIRONMENT / "bin" / "python"
LOCK_FILE = ROOT / "requirements.lock"
FETCHED = HOME / "python"
PIP_INSTALL = ("-m", "pip", "install", "-qq", "--disable-pip-version-check")
NO_VERDICT = 2

# Newest first. biscuit-python, which the reference server needs, has wheels for no later one.
SUPPORTED = ("3.13", "3.12", "3.11")
WANTED = f"Python {SUPPORTED[-1]} to {SUPPORTED[0]}"
# Debian ships ensurepip apart. Some dependencies lack wheels for PyPy and free-threaded builds.
PROBE = f"""
import ensurepip, sys, sysconfig
is_usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
sys.exit(not (is_usual and sysconfig.get_python_version() in {SUPPORTED}))
"""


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
    if not is_ready(dev=False):
        step(
            [interpreter(), "-m", "venv", "--clear", str(ENVIRONMENT)],
            "Python could not make a virtual environment; its message is above",
        )
    say(f"Installing the locked dependencies into {ENVIRONMENT} (once).")
    pip = [str(PYTHON), *PIP_INSTALL]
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
        succeeds([str(PYTHON), "-E", "-m", *words.split()], silently=True)


def interpreter() -> str:
    if is_supported(sys.executable):
        return sys.executable
    say(f"The reference server needs {WANTED} with venv; python3 is {sys.version.split()[0]}.")
    found = next(filter(is_supported, installed_pythons()), None) or fetch_python()
    if found is None:
        fail(
            f"found no {WANTED}, and could not fetch one. Install one (on Debian, with "
            f"python3-venv), put it on the PATH under a name such as python{SUPPORTED[0]}, and run "
            "this again. To judge only other servers, `pip install .` works on newer Pythons too."
        )
    say(f"Using {found}.")
    return found


def is_supported(python: str) -> bool:
    """Ask the program itself, since a name proves little: a shim of pyenv's may lead nowhere."""
    try:
        return succeeds([python, "-I", "-c", PROBE], silently=True)
    except OSError:
        return False


def installed_pythons() -> "list[str]":
    """Those on the PATH, then pyenv's, uv's, and the one that an earlier run fetched."""
    names = [f"python{version}" for version in SUPPORTED]
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    collections = [
        Path(os.environ.get("PYENV_ROOT") or "~/.pyenv", "versions"),
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv" / "python"),
        FETCHED,
    ]
    on_path = [Path(folder, name).absolute() for name in names for folder in os.get_exec_path()]
    return [*map(str, on_path), *(each for folder in collections for each in pythons_in(folder))]


def pythons_in(collection: Path) -> "list[str]":
    folder = Path(os.path.expanduser(collection))  # noqa: PTH111 (Path's own raises with no home)
    patterns = [f"*/bin/python{version}" for version in SUPPORTED]
    return [str(each.absolute()) for pattern in patterns for each in sorted(folder.glob(pattern))]


def fetch_python() -> "str | None":
    managers = [name for name in ("micromamba", "mamba", "conda") if shutil.which(name)]
    for tool in [*managers[:1], "uv"]:
        say(f"Fetching Python {SUPPORTED[0]} into {FETCHED} with {tool} (once).")
        shutil.rmtree(FETCHED, ignore_errors=True)
        if fetch_with_uv() if tool == "uv" else fetch_with_conda(tool):
            return next(filter(is_supported, pythons_in(FETCHED)), None)
    shutil.rmtree(FETCHED, ignore_errors=True)
    return None


def fetch_with_conda(manager: str) -> bool:
    create = [manager, "create", "--quiet", "--yes", "--prefix", str(FETCHED / "conda-forge")]
    channel = ["--override-channels", "--channel", "conda-forge"]
    return succeeds([*create, *channel, f"python={SUPPORTED[0]}"])


def fetch_with_uv() -> bool:
    # Without --no-bin, uv would also put the interpreter in the user's ~/.local/bin.
    words = ["python", "install", "--quiet", "--no-bin", f"--install-dir={FETCHED}", SUPPORTED[0]]
    if shutil.which("uv") and succeeds(["uv", *words]):
        return True
    # The user's own uv, if there is one, may be too old to know these flags.
    with tempfile.TemporaryDirectory(dir=HOME) as scratch:
        return (
            succeeds([sys.executable, "-m", "venv", scratch])
            and succeeds([f"{scratch}/bin/python", *PIP_INSTALL, "--only-binary=uv", "uv"])
            and succeeds([f"{scratch}/bin/uv", *words])
        )


def succeeds(command: "list[str]", silently: bool = False) -> bool:
    # Standard input and output belong to the command that the user asked for.
    sink = subprocess.DEVNULL if silently else sys.stderr
    return not subprocess.call(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
    )


def step(command: "list[str]", complaint: str) -> None:
    if not succeeds(command):
        fail(complaint)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def fail(message: str) -> NoReturn:
    say(f"set-up: {message}")
    sys.exit(NO_VERDICT)


if __name__ == "__main__":
    main()
