"""Time `accelres verify` against installing the same lock, and its repeat against a warm `lock`.

    python benchmarks/verify_speed.py WORK_DIR [--requirement vllm] [--date 2026-12-20]

Needs Linux, the default index, the target's Python, and about 12 GB in WORK_DIR, which is emptied of what it adds.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uv import find_uv_bin

REPEATS = 7


def measure(command: list[str], folder: str) -> tuple[float, int]:
    """Seconds on the clock, and peak resident memory in MiB."""
    environment = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "UV_CACHE_DIR": f"{folder}/uv-cache"}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    return seconds, usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--requirement", default="vllm")
    parser.add_argument("--date", default="2026-12-20")
    parser.add_argument("--python-version", default="3.12")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    arguments.work.mkdir(parents=True, exist_ok=True)
    accelres, uv = [sys.executable, "-m", "accelres"], find_uv_bin()
    target = f"--gpu h100 --driver 580.95.05 --python-version {arguments.python_version}"
    options = f"{target} --python-platform x86_64-manylinux_2_31 --exclude-newer {arguments.date}"
    lock = [*accelres, "lock", "requirements.in", *options.split(), "--no-verify", "--cache-dir", "lock-cache"]
    verify = [*accelres, "verify", "--cache-dir", "verify-cache"]
    with tempfile.TemporaryDirectory(dir=arguments.work.resolve()) as folder:
        Path(folder, "requirements.in").write_text(f"{arguments.requirement}\n")
        measure(lock, folder)
        first, memory = measure(verify, folder)
        measure([uv, "venv", "--python", arguments.python_version], folder)
        install, _ = measure([uv, "pip", "install", "--python", ".venv", "-r", "requirements.lock"], folder)
        repeats, solves, relocks = [], [], []
        for _ in range(REPEATS):
            repeats.append(measure(verify, folder)[0])
            relocks.append(measure(lock, folder)[0])
            Path(folder, "requirements.lock").unlink()
            solves.append(measure(lock, folder)[0])
    repeat, solve, relock = map(statistics.median, (repeats, solves, relocks))
    print(f"verify, empty cache          {first:7.2f} s, {memory} MiB at most")
    print(f"uv pip install, empty cache  {install:7.2f} s; verify takes {first / install:.2f} times that")
    print(f"verify, repeated             {repeat:7.2f} s (this and the next are medians of {REPEATS})")
    print(f"lock, warm cache, no lock    {solve:7.2f} s; the repeat takes {repeat / solve:.2f} times that")
    print(f"lock, nothing to change      {relock:7.2f} s; the repeat takes {repeat / relock:.2f} times that")
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
