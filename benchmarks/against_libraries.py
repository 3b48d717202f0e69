"""Time the few readers of our own against the library that does the same job.

Each job runs in a fresh process, so the import of the library counts, as it does for a user.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile

PACKAGES = 200
RUNS = 7

SETUP = rf"""
import time
from accelres.inputs.evaluate import split_requirement
from accelres.lockfile.files import parse_lock, render_lock
from accelres.model.lock import Lock, LockedPackage, Via
from accelres.model.release import DistFile
from accelres.model.target import Platform, Target

names = [f"package{{number}}" for number in range({PACKAGES})]
lines = [f"{{name}}[extra]>=1.{{number}},<3" for number, name in enumerate(names)]
wheels = {{name: [f"{{name}}-1.0-py3{{minor}}-none-any.whl" for minor in range(2)] for name in names}}
files = {{name: tuple(DistFile(w, f"https://example.org/{{w}}", "0" * 64, 1) for w in wheels[name]) for name in names}}
packages = tuple(LockedPackage(name, "1.0", files[name], Via(packages=("app",))) for name in names)
lock = Lock(Target("3.12", Platform("linux", "x86_64")), None, packages)
text = render_lock(lock, "requirements.lock")
"""
# For each job: our code, and the library's.
JOBS = {
    f"parse {PACKAGES} requirements": (
        "list(map(split_requirement, lines))",
        "from packaging.requirements import Requirement; list(map(Requirement, lines))",
    ),
    f"read a requirements.lock of {PACKAGES} packages": (
        "parse_lock(text, 'requirements.lock')",
        "from packaging.requirements import Requirement\n"
        "[Requirement(line.split()[0]) for line in text.splitlines() if line[:1].isalpha()]",
    ),
}


def milliseconds(code: str, folder: str) -> float:
    script = f"{SETUP}\nstart = time.process_time()\n{code}\nprint(time.process_time() - start)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", script], cwd=folder))


def main() -> None:
    print("| Job | Ours | The library |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for job, codes in JOBS.items():
            runs = [[milliseconds(code, folder) for code in codes] for _ in range(RUNS)]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"| {job} | {ours:.1f} ms | {theirs:.1f} ms |")


if __name__ == "__main__":
    main()
