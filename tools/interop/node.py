"""A new enough Node, and the packages of `package.json`, kept under `build/interop`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOME = HERE.parent.parent / "build" / "interop"
OLDEST_NODE = 22


def prepare() -> str:
    """Install whatever is missing, and return the path of `node`."""
    HOME.mkdir(parents=True, exist_ok=True)
    node = _find_node()
    wanted, installed = (HERE / "package.json").read_bytes(), HOME / "node_modules" / ".installed"
    if not installed.is_file() or installed.read_bytes() != wanted:
        path = os.pathsep.join([str(Path(node).parent), *os.get_exec_path()])
        npm = shutil.which("npm", path=path) or sys.exit("interop: install npm")
        shutil.copy(HERE / "package.json", HOME)
        quietly = ["--no-audit", "--no-fund", "--loglevel=error"]
        _install([npm, "install", "--no-package-lock", "--ignore-scripts", *quietly], PATH=path)
        installed.write_bytes(wanted)
    # Node resolves a script's imports from the script's own directory.
    shutil.copy(HERE / "clients.mjs", HOME)
    return node


def _find_node() -> str:
    own = str(HOME / "node" / "bin" / "node")
    for node in filter(None, map(shutil.which, ("node", own))):
        version = subprocess.check_output([node, "--version"], text=True)
        if int(version.removeprefix("v").partition(".")[0]) >= OLDEST_NODE:
            return node
    if shutil.which("micromamba") is None:
        sys.exit(f"interop: put Node {OLDEST_NODE} or newer on PATH, or micromamba to fetch it")
    place = ["--prefix", str(HOME / "node"), "--channel", "conda-forge"]
    _install(["micromamba", "create", "--quiet", "--yes", *place, f"nodejs>={OLDEST_NODE}"])
    return own


def _install(command: list[str], **variables: str) -> None:
    if subprocess.call(command, cwd=HOME, env=os.environ | variables):
        sys.exit(f"interop: {Path(command[0]).name} failed; its message is above")
