"""Hold what verification found, as plain values that can be cached."""

from typing import Literal, NamedTuple

from accelres.model.lock import LearnedRule

Kind = Literal[
    "name",
    "module",
    "package",
    "stdlib",
    "unbound",
    "raises",
    "symbol",
    "library",
    "numpy-abi",
    "keyword",
    "argument",
    "arity",
    "generated",
]
PROGRAM = "your code"
"""This stands for the importer when a break is in the user's own code."""


class Break(NamedTuple):
    """A fault in which `importer` needs `missing` at `file` and `line`, and `provider` does not have it."""

    kind: Kind
    importer: str
    file: str
    line: int | None
    missing: str
    """A dotted name, a callee, a symbol or a library's file name."""
    provider: str | None = None
    detail: str = ""
    entry: str = ""
    """The module whose import leads to the break."""
    on_demand: bool = False
    unsure: bool = False
    """Whether something outside the lock may well supply what is missing."""
    script: str = ""
    """The user's file that leads to the break, at `script_line`."""
    script_line: int | None = None
    in_part: bool = False
    """Whether `entry` is a subpackage, a lazy export or a command, which some users of the package never load."""
    in_call: bool = False
    """Whether only a call of the function that `entry` names leads to the break."""
    is_swallowed: bool = False
    """Whether a handler hides the failed import, and leaves the package without one of its parts."""

    @property
    def is_error(self) -> bool:
        return not (self.on_demand or self.unsure or self.kind == "raises")

    @property
    def statement(self) -> str:
        """The line of Python that leads to the break, if it starts from a package."""
        module, _, name = self.entry.partition(":")
        statement = f"from {module} import {name}" if name else f"import {module}" if module else ""
        return f"{module}.{name}()" if self.in_call else statement

    @property
    def ids(self) -> set[str]:
        """The id of the break's finding, and that of the rule that would be learned from it."""
        package = "" if self.importer == PROGRAM else self.importer
        return {f"verify-{self.kind}", LearnedRule(package, "", self.provider or package, "", "").id}

    @property
    def identity(self) -> tuple[str, ...]:
        """A key that is the same for one fault, wherever in the importer it shows."""
        return self.kind, self.importer, self.missing, self.detail


class Coverage(NamedTuple):
    packages: int
    modules: int
    names_checked: int
    names_unchecked: int
    """How many uses of another package's names depend on an unknown condition, or on names made at run time."""
    libraries_checked: int
    libraries_pinned: int
    """How many libraries were skipped because their package pins exactly the locked torch."""
    unread: tuple[str, ...]
    """The packages whose files could not be read."""


class Report(NamedTuple):
    breaks: tuple[Break, ...]
    coverage: Coverage


class Gap(NamedTuple):
    """A run of consecutive releases, oldest first, and the release on either side of it, if there is one."""

    older: str | None
    within: tuple[str, ...]
    newer: str | None

    @property
    def inside(self) -> str:
        return f"=={self.within[0]}" if len(self.within) == 1 else f">={self.within[0]},<={self.within[-1]}"

    @property
    def nearest(self) -> str | None:
        """A specifier for the releases on one side of the gap, preferably the newer side."""
        return f">={self.newer}" if self.newer else f"<{self.within[0]}" if self.older else None

    @property
    def outside(self) -> str | None:
        if self.older and self.newer:
            return ",".join(f"!={version}" for version in self.within)
        return self.nearest
