"""Lock the common libraries around old pins, install each lock, and run it, to find the rules that are missing.

    python scripts/try_stacks.py WORK_DIR [--date 2026-12-24] torch==2.4.1 "torch==2.6.0 transformers==4.46.3" ...

Needs Linux and the default index. Each torch costs about 3 GB of downloads. Exits 1 if a job fails under a lock,
whether or not the lock warned of it.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from accelres.lock.formats.files import read_lock
from accelres.support.files import uv_binary

LIBRARIES = [
    *("torchvision", "torchaudio", "transformers", "diffusers", "peft", "trl", "accelerate", "datasets", "lightning"),
    *("timm", "sentence-transformers", "bitsandbytes", "torchmetrics", "kornia"),
]
# `python -m venv` seeds setuptools, and old tritons count on that.
SEEDED = "setuptools"
HARDWARE = ["--gpu", "a100", "--torch-backend", "pypi"]
EXERCISE = Path(__file__).parent / "stack_trials" / "exercise.py"


def trial(pins: str, date: str | None, folder: Path) -> bool:
    def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "UV_PYTHON_DOWNLOADS": "never"}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    lock, report, python = folder / "requirements.lock", folder / "report.json", folder / ".venv/bin/python"
    for stale in (lock, report):
        stale.unlink(missing_ok=True)
    (folder / "requirements.in").write_text("\n".join([*pins.split(), *LIBRARIES, SEEDED, ""]))
    print(pins, flush=True)
    run(uv_binary(), "venv", "--allow-existing", "--python", sys.executable).check_returncode()
    options = ["--python", str(python), "--format", "json", *(["--exclude-newer", date] if date else [])]
    locking = run(sys.executable, "-m", "accelres", "lock", *HARDWARE, *options)
    if locking.returncode:
        print(f"  no lock: {locking.stdout or locking.stderr}")
        return locking.returncode == 1
    versions = read_lock(lock).pins
    warned = {finding["rule"] for finding in json.loads(locking.stdout)["locks"][0]["findings"]} - {"held-back"}
    print(f"  locked: {' '.join(f'{name}=={versions[name]}' for name in ('torch', *LIBRARIES[2:8]))}")
    print(f"  warned: {', '.join(sorted(warned)) or 'of nothing'}")
    for step in ([uv_binary(), "pip", "sync", "--python", python, lock], [python, "-I", EXERCISE, report]):
        if (done := run(*step)).returncode:
            print(f"  stopped: {done.stderr[-600:]}")
            return False
    failures = json.loads(report.read_text())
    print("\n".join(f"  FAILED {job}: {cause}" for job, cause in failures.items()) or "  every job ran", flush=True)
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("pins", nargs="+", metavar="PINS", help="one trial's requirements, separated by spaces")
    parser.add_argument("--date")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    results = [trial(pins, arguments.date, arguments.work.resolve()) for pins in arguments.pins]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
