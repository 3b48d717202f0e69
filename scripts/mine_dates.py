"""Record the days of the releases of every package that the rules and the companion tables speak of.

python scripts/mine_dates.py [--check]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from build_mining.common import parser_for, refresh
from packaging.version import Version

from accelres.index.client import PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.release_dates import TABLE
from accelres.knowledge.tables import bundled_tables, render

FIRST_DAY = "2018-01-01"


def covered(knowledge: Knowledge) -> list[str]:
    bounded = {name for bound in knowledge.bounds for name in (bound.package, *bound.when)}
    lists = knowledge.period_lists
    return sorted({*bounded, *knowledge.pinners, *knowledge.companions.names, *lists.foundations, *lists.utilities})


def record(index: PackageIndex, name: str) -> dict[str, str]:
    days: dict[Version, str] = {}
    for file in sorted(index.all_files(name), key=lambda file: file.upload_time):
        if file.upload_time and not Version(file.version).is_prerelease:
            days.setdefault(Version(file.version), file.upload_time[:10])
    # A release without a date belongs to every period, which is right for the oldest ones.
    pairs = (f"{version}@{day}" for version, day in sorted(days.items()) if day >= FIRST_DAY)
    return {"name": name, "releases": " ".join(pairs)}


def mine(index: PackageIndex) -> bytes:
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(partial(record, index), covered(Knowledge.load())))
    about = "the day of each final release's first upload to PyPI, as read by scripts/mine_dates.py"
    return render({"about": about}, [each for each in records if each["releases"]])


if __name__ == "__main__":
    sys.exit(refresh(parser_for(__doc__).parse_args(), {bundled_tables().root / "builds" / TABLE: mine}))
