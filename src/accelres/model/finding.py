"""Something worth telling the user, in the one shape that every command reports."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Place(NamedTuple):
    """A file as the user would name it (or an option, such as `--feature fsdp2`) and a 1-based line."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class VersionChange(NamedTuple):
    """A requirement whose installation would cure a finding."""

    package: str
    specifier: str

    def __str__(self) -> str:
        return self.package + self.specifier


class Finding(NamedTuple):
    rule: str
    severity: Severity
    cause: str
    fix: str | None = None
    place: Place | None = None
    change: VersionChange | None = None
    """The change of version that `fix` recommends first, if any."""

    def to_json(self) -> dict[str, object]:
        file, line = self.place or (None, None)
        return {
            "rule": self.rule,
            "severity": self.severity,
            "file": file,
            "line": line,
            "cause": self.cause,
            "fix": self.fix,
        }
