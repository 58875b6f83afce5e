"""Install the project as its users do, outside the checkout, and see that it works there."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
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
    with tempfile.TemporaryDirectory(prefix="contextful-packages-") as folder:
        scratch = Path(folder)
        programs = scratch / "venv" / "bin"
        run(scratch, sys.executable, "-m", "venv", programs.parent)
        pip = [str(programs / "pip"), "-qq", "--disable-pip-version-check"]
        install = [*pip, "install", "--no-compile", "--constraint", str(ROOT / "requirements.lock")]

        # The server goes first, while the environment holds nothing but its own dependencies.
        run(scratch, *install, wheel(ROOT / "reference", scratch / "reference"))
        answer = run(scratch, programs / "contextful-ref", "query", "--json", "SELECT 6 * 7")
        expect(json.loads(answer)["rows"] == [[42]], f"contextful-ref answered {answer!r}")
        run(scratch, *pip, "uninstall", "--yes", "contextful-ref")
        print("contextful-ref works from its wheel")

        for source in (wheel(ROOT, scratch / "kit"), f"git+{ROOT.as_uri()}"):
            run(scratch, *install, source)
            judge(programs / "contextful-kit", Path(tempfile.mkdtemp(dir=scratch)))
            find_a_fault(programs, Path(tempfile.mkdtemp(dir=scratch)))
            attach(programs, Path(tempfile.mkdtemp(dir=scratch)))
            run(scratch, *pip, "uninstall", "--yes", "contextful-kit")
            print(f"contextful-kit works from {source}")


def wheel(project: Path, out: Path) -> Path:
    """Build a wheel by way of the sdist, which proves the sdist complete."""
    run(out.parent, sys.executable, "-m", "build", "-qq", "--outdir", out, project)
    return next(out.glob("*.whl"))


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
    run(folder, kit, "compare", "out", "out")
    run(folder, kit, "report", "out/report.json", "--csv", "matrix.csv")
    run(folder, kit, "spec", "diff", ROOT / "spec")
    run(folder, kit, "init")
    expect((folder / "provisioner.py").is_file(), "`init` wrote no provisioner")


def find_a_fault(programs: Path, folder: Path) -> None:
    """An implementer's path: `doctor`, a run on two workers, the failure again, and its replay."""
    kit, python = programs / "contextful-kit", programs / "python"
    faulty = shlex.join([str(python), str(ROOT / "fixtures/targets/never_truncated.py")])
    run(folder, kit, "doctor", "--binary", programs / "contextful-ref")
    chosen = [f"--only={each}" for each in IN_SIX_FILES]
    run(folder, kit, "run", "--binary", faulty, "--jobs=2", *chosen, status=1)
    run(folder, kit, "run", "--binary", faulty, "--failed", status=1)
    replay = min(folder.glob("contextful-report/reproductions/*/replay.py"))
    expect("truncated" in run(folder, sys.executable, "-I", "-S", replay), "the replay is silent")
    (folder / "server.rs").write_text(f"// spec: {REQUIREMENT}\n", encoding="utf-8")
    expect("server.rs" in run(folder, kit, "trace", "--source", "."), "`trace` missed a tag")
    expect("attestations" in run(folder, kit, "list", "--checklist"), "there is no checklist")


def attach(programs: Path, folder: Path) -> None:
    server, audience = programs / "contextful-ref", "--audience=contextful://shop"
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
    environment = os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    expect(done.returncode == status, f"{done.stdout}\nfailed: {' '.join(map(str, command))}")
    return done.stdout


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


if __name__ == "__main__":
    main()
