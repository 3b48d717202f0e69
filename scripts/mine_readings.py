"""Read the large libraries that most stacks depend on, and record the releases beside which each had no break.

python scripts/mine_readings.py [--check]
"""

import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from build_mining.common import parser_for, refresh
from packaging.version import Version

from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.knowledge.tables import bundled_tables, render
from accelres.lock.job import jobs_of
from accelres.lock.pipeline import solve_jobs
from accelres.lock.reading import matters
from accelres.model.errors import ConflictError
from accelres.model.progress import SILENT
from accelres.project.project import Project
from accelres.support.versions import series_of
from accelres.verify.files.locked import LockedFiles
from accelres.verify.files.program import Program
from accelres.verify.packages import verify_listed
from accelres.verify.tested import TABLE, providers_of

# A library such as transformers does not belong here, since what it imports depends on what else is installed.
PACKAGES = ("matplotlib", "numba", "pandas", "scikit-image", "scikit-learn", "scipy", "sympy")
FLAGS = {"gpu": ("none",), "python_version": "3.12", "python_platform": "linux", "only_binary": (":all:",)}
NEWEST_UNREAD = {"resolution": "highest", "cooldown": 0, "no_rules": True, "no_hashes": True, "no_scan": True}
YEARS = 3


def first_releases(index: PackageIndex, name: str) -> list[str]:
    """Return the first release of each recent series. It stands for the later ones, which only mend it."""
    firsts, since = {}, str(date.fromisoformat(bundled_tables().date).year - YEARS)
    for file in sorted(index.all_files(name), key=lambda file: Version(file.version)):
        if not (file.yanked or Version(file.version).is_prerelease):
            firsts.setdefault(series_of(file.version), file)
    return [file.version for file in firsts.values() if file.upload_time >= since]


def sound_beside(name: str, version: str, constraint: str) -> dict[str, str]:
    """Return the versions of the release's requirements, if it can be locked and its import meets no break there."""
    with TemporaryDirectory() as scratch:
        (source := Path(scratch, "requirements.in")).write_text(f"{name}=={version}\n{constraint}\n")
        flags = {**FLAGS, **NEWEST_UNREAD, "sources": (str(source),), "output_file": str(source.with_suffix(".lock"))}
        (job,) = jobs_of(Project.load(flags))
        try:
            lock = solve_jobs([job], SILENT)[0].lock
        except ConflictError:
            return {}
    with open_index(job.settings, lock.target, SILENT) as index:
        site = LockedFiles(index, None).site(lock.packages, (), Program(()), SILENT)
        report = verify_listed(site, job.knowledge, [name], lock.pins.keys() - {name})
    if any(map(matters, report.breaks)) or report.coverage.unread:
        return {}
    return {provider: lock.pins[provider] for provider in providers_of(name, lock)}


def records(index: PackageIndex, name: str, versions: list[str]) -> Iterator[dict[str, Any]]:
    """Read each release beside the newest of all it requires, and beside each NumPy, which stacks often hold back."""
    numpies = [f"numpy=={series_of(each)}.*" for each in first_releases(index, "numpy")]
    for version in versions:
        found = [sound_beside(name, version, "")]
        if "numpy" in found[0] or not found[0]:
            found += (sound_beside(name, version, numpy) for numpy in numpies)
        beside = {
            provider: sorted({series_of(pins[provider]) for pins in found if provider in pins}, key=Version)
            for provider in sorted(set().union(*found))
        }
        if beside:
            yield {"package": name, "series": series_of(version), "beside": beside}


def mine(index: PackageIndex) -> bytes:
    about = "the series of its requirements beside which scripts/mine_readings.py found no break in a library's import"
    found = [record for name in PACKAGES for record in records(index, name, first_releases(index, name))]
    return render({"about": about}, found)


if __name__ == "__main__":
    sys.exit(refresh(parser_for(__doc__).parse_args(), {bundled_tables().root / "builds" / TABLE: mine}))
