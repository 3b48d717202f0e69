"""Run every generator of index_data, and then record today as the date of the knowledge.

    python scripts/refresh_knowledge.py [WORK]

WORK records the generators that have finished, so a run that failed or was stopped goes on where it was.
mine_imports.py installs and runs downloaded code, and needs about 30 GB.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GENERATORS = (
    "refresh_torch_builds.py",
    "mine_companions.py",
    "mine_gpu_wheels.py",
    "mine_api.py",
    "mine_readings.py",
    "mine_imports.py",
    # These two cover the packages that the rules name, so they follow the generated rules.
    "mine_modules.py",
    "mine_dates.py",
)


def refresh(scripts: Sequence[Path], work: Path, date_file: Path) -> int:
    work.mkdir(parents=True, exist_ok=True)
    began = work / "began"
    if not began.exists():
        began.write_text(date.today().isoformat())
    for script in scripts:
        done = work / f"{script.stem}.done"
        if done.exists():
            continue
        print(f"== {script.name}", flush=True)
        arguments = [str(work / "imports")] if script.name == "mine_imports.py" else []
        if subprocess.run([sys.executable, str(script), *arguments], check=False).returncode:
            print(f"error: {script.name} failed; run this again to go on from there", file=sys.stderr)
            return 1
        done.touch()
    # A release that came out while this ran may have been missed.
    table = json.loads(date_file.read_text(encoding="utf-8")) | {"date": began.read_text()}
    date_file.write_text(json.dumps(table, indent=1) + "\n", encoding="utf-8")
    shutil.rmtree(work / "imports", ignore_errors=True)
    for mark in (began, *work.glob("*.done")):
        mark.unlink()
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="?", type=Path, default=ROOT / "build" / "knowledge")
    generators = [ROOT / "scripts" / name for name in GENERATORS]
    sys.exit(refresh(generators, parser.parse_args().work, ROOT / "index_data" / "builds" / "date.json"))
