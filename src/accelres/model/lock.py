"""The result of a resolution, independent of the file format that holds it."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from accelres.model.build import Build
from accelres.model.demand import MAIN, Inputs, Part
from accelres.model.release import Direct, DistFile
from accelres.model.target import Target

REVISIONS = "git-revisions"
"""The lock option that holds the branch or tag behind each locked commit."""
AS_OF = "as-of"
"""The lock option that holds the project's date."""
PROJECT_DATE = "the project's date"
"""What stands in place of a pin for the period of the whole project."""
PARTS_DIGEST = "parts"
"""The lock option that holds a digest of which group or extra asks for which requirement."""
MEMBERS = "members"
"""The lock option that names the members of the workspace, apart from its root."""
FOLLOWS_PROJECT = "follows-project"
"""The lock option which says that the lock follows the project's default groups and its `.python-version`."""
OVERRULED_PYTHON = "overruled-python"
"""The lock option that holds what `.python-version` said when another Python was named."""
CODE_READ = "code-read"
"""The lock option which says that the project's imports, and the code around its requirements, shaped the lock."""
UNLISTED = "unlisted-import"
"""The rule that adds what the code imports."""
_IMPORT = "import in "


class Via(NamedTuple):
    """The reasons why a package is in a lock."""

    files: tuple[str, ...] = ()
    """The sources that name it."""
    packages: tuple[str, ...] = ()
    """The packages that require it."""
    rules: tuple[str, ...] = ()
    """The ids of the rules that add it."""
    imports: tuple[str, ...] = ()
    """The file of code that imports it, if it was added for that."""

    def lines(self) -> list[str]:
        """Return the reasons as a lock lists them."""
        sources = [*(f"-r {file}" for file in self.files), *(_IMPORT + file for file in self.imports)]
        return [*sources, *self.packages, *(f"rule {rule}" for rule in self.rules)]

    @classmethod
    def parse(cls, lines: Sequence[str]) -> "Via":
        """Read the reasons that `lines` wrote."""
        return cls(
            files=tuple(line.removeprefix("-r ") for line in lines if line.startswith("-r ")),
            packages=tuple(line for line in lines if not line.startswith(("-r ", "rule ", _IMPORT))),
            rules=tuple(line.removeprefix("rule ") for line in lines if line.startswith("rule ")),
            imports=tuple(line.removeprefix(_IMPORT) for line in lines if line.startswith(_IMPORT)),
        )


class LockedPackage(NamedTuple):
    name: str
    version: str
    files: tuple[DistFile, ...] = ()
    """Its files, best first. A `requirements.lock` that is read back gives only their hashes."""
    via: Via = Via()
    extras: tuple[str, ...] = ()
    direct: Direct | None = None
    """Its path or URL, if the user named one or it is an unlabelled wheel on the PyTorch index."""
    find_links: str | None = None
    """Its page on the PyTorch index, if it is of torch's family."""
    provided: bool = False
    """Whether the environment must hold it already, so that the lock never installs it."""
    compiled: bool = False
    """Whether it is built against torch at install time."""
    parts: tuple[Part, ...] = (MAIN,)
    """The parts of the project that need it."""
    prebuilt: str | None = None
    """The value of `--prebuilt` that allowed its file."""

    @property
    def is_source(self) -> bool:
        """Whether its best file is an sdist. A `requirements.lock` that is read back does not say."""
        return bool(self.files and self.files[0].filename) and not self.files[0].is_wheel and not self.provided


class LearnedRule(NamedTuple):
    """A break that reading or `--test` found: `package` within `versions` needs `provider` within `needs`."""

    package: str
    """The package that has the need. It is empty for the project's own code."""
    versions: str
    provider: str
    needs: str
    reason: str
    adds: bool = False
    """Whether the provider must be added, since nothing requires it."""
    method: str = "verify"
    """`verify`, `test`, or `read` for what a lock found unasked."""

    @property
    def id(self) -> str:
        return "-".join(filter(None, ("tested" if self.method == "test" else "verified", self.package, self.provider)))

    def __str__(self) -> str:
        return f"{self.package + self.versions or 'this project'} needs {self.provider}{self.needs}"


class Tested(NamedTuple):
    """A run that passed with exactly the lock's pins."""

    what: str
    where: str


class Dated(NamedTuple):
    """The packages that would be newer but for the period of an old pin, or for `PROJECT_DATE`."""

    pin: str
    until: str
    """The period's last day, as `YYYY-MM-DD`."""
    packages: tuple[str, ...]

    @staticmethod
    def merged(periods: Iterable["Dated"]) -> tuple["Dated", ...]:
        """Merge the periods that share a pin and a day, and put those with the most packages first."""
        names: dict[tuple[str, str], list[str]] = {}
        for pin, until, packages in periods:
            names.setdefault((pin, until), []).extend(packages)
        merged = (Dated(pin, until, tuple(sorted(packages))) for (pin, until), packages in names.items())
        return tuple(sorted(merged, key=lambda period: (-len(period.packages), period)))


class Binding(NamedTuple):
    """The packages that must come from one of a lock's extra indexes."""

    position: int
    """The index's place among the extra indexes, from 0."""
    packages: tuple[str, ...]
    explicit: bool
    """Whether the index serves no other package."""


class Lock(NamedTuple):
    target: Target
    build: Build | None
    """The torch build. Only its version, backend and origin are saved."""
    packages: tuple[LockedPackage, ...]
    """Sorted by name."""
    options: Mapping[str, Any] = MappingProxyType({})
    """The settings that shaped the answer, by option name; `sources` are relative to the lock."""
    inputs_digest: str = ""
    rules: tuple[str, ...] = ()
    learned: tuple[LearnedRule, ...] = ()
    index_url: str | None = None
    """The default index, only if a flag or a project file gave one."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    hashed: bool = True
    from_catalogue: bool = False
    """Whether it was written while the PyTorch index was unreachable."""
    no_deps: bool = False
    """Whether it departs from published metadata, so that a plain installer needs `--no-deps`."""
    is_guess: bool = False
    """Whether its torch is a CPU build only because no GPU was seen, and nobody chose that."""
    tested: Tested | None = None
    periods: tuple[Dated, ...] = ()
    bindings: tuple[Binding, ...] = ()
    knowledge: str | None = None
    """The date of the knowledge under which its pins last changed."""

    @property
    def asked(self) -> list[str]:
        """The packages that a source names, or that were added for the code."""
        return [package.name for package in self.packages if package.via.files or package.via.imports]

    @property
    def indexes(self) -> Inputs:
        """The places that the lock names for its packages."""
        urls = dict(enumerate(self.extra_index_urls))
        bindings = [binding for binding in self.bindings if binding.position in urls]
        explicit = {binding.position for binding in bindings if binding.explicit}
        return Inputs(
            index_url=self.index_url,
            extra_index_urls=tuple(url for position, url in urls.items() if position not in explicit),
            package_indexes={name: urls[binding.position] for binding in bindings for name in binding.packages},
            find_links=self.find_links,
            no_index=self.no_index,
        )

    @property
    def pins(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}
