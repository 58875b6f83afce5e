"""Install the project as its users do, outside the checkout, and see that it works there."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENT = "read.guard.table-function"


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
            run(
                scratch,
                programs / "contextful-kit",
                "doctor",
                "--binary",
                programs / "contextful-ref",
            )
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


def run(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    expect(done.returncode == 0, f"{done.stdout}\nfailed: {' '.join(map(str, command))}")
    return done.stdout


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


if __name__ == "__main__":
    main()
