"""Read what a record in the OSV format says about packages of PyPI."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from packaging.version import Version

from accelres.support.names import normalise
from accelres.support.untrusted import one_line
from accelres.support.versions import parse_version, release_of

ECOSYSTEM = "PyPI"
_LONGEST_SUMMARY = 100
_ENDS = {"fixed": "<", "last_affected": "<="}
_FIRST = Version("0.dev0")


class Span(NamedTuple):
    """One run of affected releases. `operator` is `<` if its end is the fix, and `<=` if that is affected too."""

    start: Version
    operator: str = ""
    end: Version | None = None

    def holds(self, version: Version) -> bool:
        is_past = self.end is not None and (version >= self.end if self.operator == "<" else version > self.end)
        return version >= self.start and not is_past

    def __str__(self) -> str:
        return f">={self.start}" + (f",{self.operator}{self.end}" if self.end else "")


class OsvRecord(NamedTuple):
    """One advisory, as far as it concerns one package."""

    package: str
    id: str
    aliases: tuple[str, ...]
    summary: str
    vectors: tuple[str, ...]
    """Its CVSS vectors."""
    rating: str
    """The severity in its database's own words, if that gives one."""
    spans: tuple[Span, ...]
    versions: tuple[str, ...]
    """The affected releases that it lists one by one."""

    @property
    def names(self) -> set[str]:
        """Its id and aliases, in upper case."""
        return {name.upper() for name in (self.id, *self.aliases)}

    @property
    def ranges(self) -> tuple[str, ...]:
        listed = () if self.spans else filter(parse_version, self.versions)
        return (*map(str, self.spans), *(f"=={version}" for version in listed))

    def affects(self, version: str) -> bool:
        """Tell whether a release is affected. A label such as `+cu126` makes no difference."""
        release = parse_version(release_of(version))
        if release is None:
            return version in self.versions
        return any(span.holds(release) for span in self.spans) or release in map(parse_version, self.versions)

    def fix_for(self, version: str) -> Version | None:
        """Return the first later release that is known to be clear."""
        release = parse_version(release_of(version))
        fixes = (span.end for span in self.spans if span.operator == "<" and span.end)
        later = (fix for fix in fixes if release and fix > release)
        return min((fix for fix in later if not any(span.holds(fix) for span in self.spans)), default=None)


def read_record(document: Any) -> list[OsvRecord]:
    """Return a record for each package of PyPI that the advisory names. Raise ValueError if it is malformed."""
    try:
        entries: dict[str, list[Any]] = {}
        for entry in () if document.get("withdrawn") else document.get("affected") or ():
            if (package := entry.get("package") or {}).get("ecosystem", "").strip().lower() == ECOSYSTEM.lower():
                entries.setdefault(normalise(package["name"]), []).append(entry)
        return [_record(name, document, own) for name, own in entries.items()]
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"a field is missing or of the wrong type ({error})") from None


def _record(name: str, document: Any, entries: list[Any]) -> OsvRecord:
    scores = (score for holder in (*entries, document) for score in holder.get("severity") or ())
    summary = " ".join((document.get("summary") or document.get("details") or "").split())
    return OsvRecord(
        package=name,
        id=one_line(document["id"]),
        aliases=tuple(map(one_line, document.get("aliases") or ())),
        summary=summary if len(summary) <= _LONGEST_SUMMARY else f"{summary[:_LONGEST_SUMMARY]}...",
        vectors=tuple(str(score["score"]) for score in scores if score["type"].startswith("CVSS")),
        rating=str((document.get("database_specific") or {}).get("severity") or "").lower(),
        spans=tuple(span for entry in entries for span in _spans(entry)),
        versions=tuple(str(version) for entry in entries for version in entry.get("versions") or ()),
    )


def _spans(entry: Any) -> Iterator[Span]:
    for each in entry.get("ranges") or ():
        if each["type"] == "GIT":
            continue
        written = [(kind, text) for event in each["events"] for kind, text in event.items() if kind != "limit"]
        events = [(version, kind) for kind, text in written if (version := _version(text))]
        if len(events) < len(written):
            if entry.get("versions"):
                continue  # The listed releases say more than a range with a version that cannot be ordered.
            events.append((_FIRST, "introduced"))
        start = None
        # The format does not order the events. A release that one event fixes, another may name as a new start.
        for version, kind in sorted(events):
            if kind == "introduced":
                start = start or version
            elif start:
                yield Span(start, _ENDS[kind], version)
                start = None
        if start:
            yield Span(start)


def _version(text: object) -> Version | None:
    return _FIRST if text == "0" else parse_version(str(text))
