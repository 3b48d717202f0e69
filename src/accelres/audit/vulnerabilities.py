"""Join the records that describe one vulnerability, and rate it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from accelres.index.advisories.records import OsvRecord

SEVERITIES = ("critical", "high", "medium", "low", "unrated")
_LEAST_SCORES = {"critical": 9.0, "high": 7.0, "medium": 4.0, "low": 0.0}


class Vulnerability(NamedTuple):
    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: str
    score: float | None
    """The highest CVSS base score that any of its records gives."""
    fixed: Version | None
    """The first later release without it, if one is known."""

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"fixed": self.fixed and str(self.fixed)}


def grouped(records: Sequence[OsvRecord]) -> list[list[OsvRecord]]:
    """Group the records by vulnerability. Each database has its own id for one, and names the others as aliases."""
    groups: list[list[OsvRecord]] = []
    for record in records:
        same = [group for group in groups if any(record.names & other.names for other in group)]
        groups = [group for group in groups if group not in same]
        groups.append([*(other for group in same for other in group), record])
    return groups


def vulnerability_of(records: Sequence[OsvRecord], version: str) -> Vulnerability:
    first = min(records, key=lambda record: (not (record.vectors or record.rating), record.id))
    score = max(_scores(records), default=None)
    if score is None:
        ratings = {record.rating.replace("moderate", "medium") for record in records}
        severity = next((each for each in SEVERITIES if each in ratings), SEVERITIES[-1])
    else:
        severity = next(each for each, least in _LEAST_SCORES.items() if score >= least)
    aliases = {name for record in records for name in (record.id, *record.aliases)} - {first.id}
    fixed = max(filter(None, (record.fix_for(version) for record in records)), default=None)
    return Vulnerability(first.id, tuple(sorted(aliases)), first.summary, severity, score, fixed)


def _scores(records: Sequence[OsvRecord]) -> Iterator[float]:
    from cvss import CVSS2, CVSS3, CVSS4, CVSSError  # A sound lock has nothing to rate.

    for vector in (vector for record in records for vector in record.vectors):
        reader = CVSS4 if vector.startswith("CVSS:4") else CVSS3 if vector.startswith("CVSS:3") else CVSS2
        with suppress(CVSSError):
            yield float(reader(vector).base_score)
