"""Install the project as its users do, outside the checkout, and see that it works there.

    check_packages.py [PYTHON [NEWER_PYTHON]...]

The reference server runs on PYTHON, by default this one, and on none of the newer ones.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK_FILE = ROOT / "requirements.lock"
UV = (sys.executable, "-m", "uv", "--quiet", "--system-certs")
REQUIREMENT = "read.guard.table-function"
# Checks in fewer files would be run with no worker.
IN_SIX_FILES = (
    "read.respond.truncation-cause",
    "read.protocol.ping",
    "read.guard.engine-own-parse",
    "read.respond.repeated-column-names",
    "read.embed.required-face",
    "store.init.repeat",
)


def main() -> None:
    python, *newer_pythons = sys.argv[1:] or [sys.executable]
    with tempfile.TemporaryDirectory(prefix="contextful-packages-") as folder:
        scratch = Path(folder)
        reference = environment(python, scratch)
        install(reference, wheel(ROOT / "reference", scratch))
        answer = run(scratch, reference / "contextful-ref", "query", "--json", "SELECT 6 * 7")
        expect(json.loads(answer)["rows"] == [[42]], f"contextful-ref answered {answer!r}")
        print(f"contextful-ref works from its wheel, on {python}")

        kit = wheel(ROOT, scratch)
        programs = environment(python, scratch)
        install(programs, kit)
        judge(programs / "contextful-kit", new_folder(scratch))
        find_a_fault(programs, reference, new_folder(scratch))
        attach(programs, reference, new_folder(scratch))
        print(f"contextful-kit works from its wheel, on {python}")

        pip_install(programs, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
        judge(programs / "contextful-kit", new_folder(scratch))
        print(f"contextful-kit works from a git URL, on {python}")

        for newer in newer_pythons:
            programs = environment(newer, scratch)
            pip_install(programs, "--only-binary=:all:", "--constraint", LOCK_FILE, kit)
            ask_for_the_reference(programs, new_folder(scratch))
            find_a_fault(programs, reference, new_folder(scratch))
            attach(programs, reference, new_folder(scratch))
            print(f"contextful-kit judges other servers from its wheel, on {newer}")
            start_a_clone(newer, new_folder(scratch))
            print(f"./kit judges the reference in a fresh clone, with no Python but {newer}")


def new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def wheel(project: Path, scratch: Path) -> Path:
    """Build a wheel by way of the sdist, which proves the sdist complete."""
    out = new_folder(scratch)
    run(scratch, *UV, "build", "--python", sys.executable, "--out-dir", out, project)
    return next(out.glob("*.whl"))


def environment(python: str, scratch: Path) -> Path:
    """Make an empty virtual environment, and return the folder of its programs."""
    folder = new_folder(scratch)
    run(scratch, python, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


def install(programs: Path, package: Path) -> None:
    """With uv, which takes a tenth of pip's time."""
    where = ("--python", programs / "python")
    run(programs, *UV, "pip", "install", *where, "--constraint", LOCK_FILE, package)


def pip_install(programs: Path, *words: str | Path) -> None:
    """With the pip that comes with that Python, since an older one may not run on it."""
    python = programs / "python"
    run(programs, python, "-m", "ensurepip")
    pip = (python, "-m", "pip", "-qq", "--disable-pip-version-check")
    run(programs, *pip, "install", "--no-compile", *words)


def ask_for_the_reference(programs: Path, folder: Path) -> None:
    kit, server = str(programs / "contextful-kit"), str(programs / "contextful-ref")
    for status, command in (
        (2, [kit, "run"]),
        (2, [kit, "mutants", "--only", REQUIREMENT]),
        (2, [kit, "doctor", "--binary", server]),
        (69, [server, "init", "shop"]),
    ):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        is_plain = "biscuit-python" in done.stderr and len(done.stderr.splitlines()) == 1
        expect(
            done.returncode == status and is_plain, f"the lack of the reference is unclear: {done}"
        )


def start_a_clone(python: str, folder: Path) -> None:
    """The README's first command, where it has to fetch an interpreter."""
    run(folder, "git", "clone", "--quiet", ROOT, "clone")
    (folder / "python3").symlink_to(python)
    for name in ("dirname", "micromamba"):
        (folder / name).symlink_to(shutil.which(name) or sys.exit(f"{name} is not on the PATH"))
    bare = dict.fromkeys(("PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR"), str(folder))
    run(folder / "clone", "./kit", "run", "--only", REQUIREMENT, status=0, **bare)


def judge(kit: Path, folder: Path) -> None:
    run(folder, kit, "run", "--only", REQUIREMENT, "--out", "out", "--write-baseline", "known.yaml")
    report = json.loads((folder / "out" / "report.json").read_text(encoding="utf-8"))
    verdicts = {each["id"]: each["verdict"] for each in report["requirements"]}
    expect(verdicts[REQUIREMENT] == "pass", f"{REQUIREMENT} is {verdicts[REQUIREMENT]}")
    shown = run(folder, kit, "show", REQUIREMENT)
    expect("site-packages" in shown, f"the kit read a spec other than its own:\n{shown}")
    for name in ("report.html", "junit.xml", "summary.md", "badge.svg"):
        expect((folder / "out" / name).is_file(), f"the run left no {name}")
    expect(REQUIREMENT in run(folder, kit, "list", "--profile", "sql"), "`list` lacks it")
    expect("`land`" in run(folder, kit, "guide", "sql"), "`guide` lacks the driver's steps")
    run(folder, kit, "compare", "out", "out")
    run(folder, kit, "report", "out/report.json", "--csv", "matrix.csv")
    run(folder, kit, "spec", "diff", ROOT / "spec")
    run(folder, kit, "init")
    expect((folder / "provisioner.py").is_file(), "`init` wrote no provisioner")


def find_a_fault(programs: Path, reference: Path, folder: Path) -> None:
    """An implementer's path: `doctor`, a run on two workers, the failure again, and its replay."""
    kit, python = programs / "contextful-kit", reference / "python"
    faulty = shlex.join([str(python), str(ROOT / "fixtures/targets/never_truncated.py")])
    run(folder, kit, "doctor", "--binary", reference / "contextful-ref")
    chosen = [f"--only={each}" for each in IN_SIX_FILES]
    run(folder, kit, "run", "--binary", faulty, "--jobs=2", *chosen, status=1)
    run(folder, kit, "run", "--binary", faulty, "--failed", status=1)
    replay = min(folder.glob("contextful-report/reproductions/*/replay.py"))
    expect("truncated" in run(folder, sys.executable, "-I", "-S", replay), "the replay is silent")
    (folder / "server.rs").write_text(f"// spec: {REQUIREMENT}\n", encoding="utf-8")
    expect("server.rs" in run(folder, kit, "trace", "--source", "."), "`trace` missed a tag")
    expect("attestations" in run(folder, kit, "list", "--checklist"), "there is no checklist")


def attach(programs: Path, reference: Path, folder: Path) -> None:
    server, audience = reference / "contextful-ref", "--audience=contextful://shop"
    run(folder, server, "init", "shop", "--authoring-posture=per_request")
    run(folder, server, "token", "policy", "init", audience)
    pin = run(folder, server, "token", "keygen").strip()
    token = run(folder, server, "token", "mint", "--agent=agent://kit", "--table=*", "--ttl=900")
    serve = ["serve", "--http=127.0.0.1:0", "--max-in-flight=4", f"--public-key={pin}", audience]
    with subprocess.Popen([server, *serve], cwd=folder, stderr=subprocess.PIPE) as listener:
        try:
            assert listener.stderr is not None
            url = listener.stderr.readline().decode().split()[-1]
            run(folder, programs / "contextful-kit", "run", "--url", url, CONTEXTFUL_TOKEN=token)
        finally:
            listener.terminate()


def run(folder: Path, *command: str | Path, status: int = 0, **variables: str) -> str:
    variables = os.environ | variables
    done = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)
    expect(done.returncode == status, f"{done.stdout}\nfailed: {' '.join(map(str, command))}")
    return done.stdout


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


if __name__ == "__main__":
    main()
