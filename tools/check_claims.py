"""Prove that `sql` and any one other profile, over either transport alone, can pass the gate.

    python tools/check_claims.py [PROFILE[:TRANSPORT]]...

The reference is cut down to each such claim. `doctor` must find nothing wrong with it, the run must
pass `--require-profile`, and the run must use each step that `doctor` says the profile needs.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from contextful_kit import paths, spec
from contextful_suite.harness.claim import STEPS, profiles_needing
from contextful_suite.harness.driver import TRANSPORTS

CLAIMS = [
    f"{profile}:{transport}"
    for profile in spec.PROFILES
    for transport in TRANSPORTS
    if (profile, transport) != ("http", "stdio")
]


def faults(claim: str) -> str:
    profile, transport = claim.split(":")
    with tempfile.TemporaryDirectory() as name:
        folder, profiles = Path(name), " ".join(dict.fromkeys(["sql", profile]))
        variables = {"CLAIM": profiles, "TRANSPORT": transport, "STEP_LOG": str(folder / "steps")}
        target = {
            "adapter": "provisioner",
            "command": ["${python}", str(paths.FIXTURES / "targets/altered/minimal.py")],
            "variables": variables,
            "worlds_in_memory": True,
        }
        (folder / "target.yaml").write_text(json.dumps(target))
        # What `sql` demands of a target does not grow with its claim, so it is judged once.
        judging = ["run", "--jobs=1", f"--profile={profile}", f"--require-profile={profile}"]
        for words in (["doctor"], judging):
            (folder / "steps").write_text("")
            kit = [sys.executable, "-m", "contextful_kit", *words, "--patience=3"]
            done = subprocess.run(kit, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                return done.stdout + done.stderr
        needed = {step for step in STEPS if profile in profiles_needing(step)}
        unused = sorted(needed - set((folder / "steps").read_text().split()))
    return f"`doctor` demands steps that the run never takes: {unused}" if unused else ""


def main() -> int:
    chosen = [each for each in CLAIMS if not sys.argv[1:] or each.startswith(tuple(sys.argv[1:]))]
    status = 0 if chosen else 2
    with ThreadPoolExecutor(cpu_count()) as pool:
        for claim, found in zip(chosen, pool.map(faults, chosen), strict=True):
            print(
                f"{claim}: {'FAILS' if found else 'passes the gate'}\n{found}".strip(), flush=True
            )
            status |= bool(found)
    return status


if __name__ == "__main__":
    sys.exit(main())
