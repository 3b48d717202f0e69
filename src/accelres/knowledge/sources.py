"""The hosts of prebuilt wheels, and what a wheel's label and page say about the torch that it was built for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from accelres.knowledge.constraints import backend_rule, label_backend
from accelres.knowledge.database import Entry, Knowledge
from accelres.knowledge.fit import fit
from accelres.knowledge.tables import dotted, numbers
from accelres.model.build import Backend, Build
from accelres.model.cause import Obstacle, Reason
from accelres.model.errors import InputError
from accelres.model.target import Target
from accelres.support.names import suggestion
from accelres.support.versions import label_of, matches, parse_version, release_of, series_of

HOLD_DAYS = 365
"""How many days a prebuilt wheel may hold back a torch that nothing pins."""


class WheelBuild(NamedTuple):
    """How a wheel was built. A field that is None or empty sets no limit."""

    torch: str | None = None
    """The series, such as `2.8`."""
    backend: Backend | None = None
    cxx11_abi: bool | None = None
    kernels: tuple[str, ...] = ()
    glibc: str | None = None
    system_rocm: bool = False
    """Whether it loads the machine's ROCm libraries, where the PyTorch index's builds bring their own."""

    def loads_beside(self, build: Build) -> bool:
        if self.torch:
            release = parse_version(build.release)
            # The C++ interface of a nightly or of a vendor's snapshot is not yet that of the release.
            if release is None or release.is_prerelease or series_of(build.release) != self.torch:
                return False
        if self.cxx11_abi is not None and self.cxx11_abi != (build.cxx11_abi is not False):
            return False
        if self.backend is None:
            return True
        # A wheel that links to torch and names no ABI works only with the exact backend that built it.
        # ROCm, unlike CUDA, changes its libraries' interfaces between minor releases.
        is_exact = (self.torch and self.cxx11_abi is None) or self.backend.family == "rocm"
        own = self.backend if is_exact else self.backend.without_minor()
        return own.covers(build.backend._replace(version=build.backend.version[:2]))

    def misfit(self, knowledge: Knowledge, target: Target) -> Obstacle | None:
        """Return why the wheel would not run on the target, though its tags say that it installs."""
        platform, backend = target.platform, self.backend
        if platform.system == "musl":
            return Obstacle(Reason.GLIBC, (self.glibc or "2.17",)) if backend else None
        if platform.system == "linux" and self.glibc and platform.effective_version < numbers(self.glibc):
            return Obstacle(Reason.GLIBC, (self.glibc,))
        if backend is None or backend.family == "cpu" or not target.gpus:
            return None  # Whether it goes with torch's build is asked in the solve.
        installed = numbers(target.rocm or "")[:2] if self.system_rocm else ()
        if installed and (installed[0] != backend.major or installed < backend.version[: len(installed)]):
            return Obstacle(Reason.SYSTEM_ROCM, (dotted(backend.version), target.rocm))
        return fit(knowledge, Build("0", with_minor(backend), "direct", self.kernels), target).misfit

    def __str__(self) -> str:
        abi = {None: "", True: "the C++11 ABI", False: "the pre-C++11 ABI"}[self.cxx11_abi]
        details = " and ".join(filter(None, (str(self.backend or ""), abi)))
        return f"{f'torch {self.torch}' if self.torch else 'a torch'}{f' with {details}' if details else ''}"


class WheelSource(NamedTuple):
    id: str
    consent: str
    """The value of `--prebuilt` that allows it."""
    packages: tuple[str, ...]
    labels: tuple[str, ...]
    page: str
    variants: str
    home: str
    """A page that always exists."""
    backends: tuple[str, ...]
    repository: str
    versions: str
    own_torch: str
    """The family of backends for which its index also holds torch."""
    same_version_as: str
    facts: tuple[Mapping[str, Any], ...]
    seen: tuple[Mapping[str, str], ...]
    """The wheels that are known to exist, so that the option can be offered without asking the host."""
    seen_on: tuple[str, ...]

    @classmethod
    def of(cls, entry: Entry) -> WheelSource:
        return cls(
            id=entry["id"],
            consent=entry.get("consent") or entry["id"],
            packages=tuple(entry["packages"]),
            labels=tuple(entry["labels"]),
            page=entry.get("page", ""),
            variants=entry.get("variants", ""),
            home=entry.get("home", ""),
            backends=tuple(entry.get("backends", ())),
            repository=entry.get("repository", ""),
            versions=entry.get("versions", ""),
            own_torch=entry.get("own-torch", ""),
            same_version_as=entry.get("same-version-as", ""),
            facts=tuple(entry.get("facts", ())),
            seen=tuple(entry.get("seen", ())),
            seen_on=tuple(entry.get("seen-on", ())),
        )

    @property
    def is_per_release(self) -> bool:
        """Whether it is asked only about a release that the search has reached."""
        names_torch = "{torch}" in self.page or any("(?P<torch>" in pattern for pattern in self.labels)
        return "{version}" in self.page or (bool(self.versions) and not names_torch)

    @property
    def prefixes(self) -> list[str]:
        """The prefixes of its files' addresses."""
        own = ["/".join(self.page.split("/")[:3]) + "/"] if self.page else []
        return own + ([f"https://github.com/{self.repository}/releases/"] if self.repository else [])

    def is_seen(self, name: str, version: str, torch: str, target: Target) -> bool:
        asked = {"versions": version, "torch": torch, "python": target.python}
        rows = (row for row in self.seen if row.get("package", name) == name)
        return any(all(matches(row.get(key, ""), value) for key, value in asked.items()) for row in rows)

    def read_label(self, version: str, of_page: WheelBuild) -> WheelBuild | None:
        """Read the build from a version's label, which outranks the page.

        Return None if the label has no known form.
        """
        label = label_of(version).lower()
        match = next(filter(None, (re.fullmatch(pattern, label, re.IGNORECASE) for pattern in self.labels)), None)
        if match is None:
            return None
        torch, backend, abi = map(match.groupdict().get, ("torch", "backend", "abi"))
        built = WheelBuild(
            (series_of(torch) if "." in torch else f"{torch[0]}.{torch[1:]}") if torch else of_page.torch,
            backend_in(backend) if backend else of_page.backend,
            abi in ("true", "1") if abi else None,
        )
        return None if backend and built.backend is None else built

    def with_facts(self, name: str, version: str, built: WheelBuild) -> WheelBuild | None:
        """Add the known facts that the label omits. Return None for a wheel that is known not to work."""
        for fact in self.facts:
            if (
                fact.get("package", name) == name
                and matches(fact.get("versions", ""), release_of(version))
                and matches(fact.get("torch", ""), built.torch or "")
                and ("backend" not in fact or _is_of(built.backend, fact["backend"]))
            ):
                if fact.get("unusable"):
                    return None
                built = built._replace(
                    cxx11_abi=fact.get("cxx11-abi", built.cxx11_abi),
                    kernels=tuple(fact.get("kernels", built.kernels)),
                    glibc=fact.get("glibc", built.glibc),
                    system_rocm=fact.get("system-rocm", built.system_rocm),
                )
        return built


def _is_of(backend: Backend | None, named: str) -> bool:
    """Whether the backend falls under `named`, which is a family or a backend."""
    wanted = backend_in(named)
    return backend is not None and (backend.family == named or (wanted is not None and wanted.covers(backend)))


def all_sources(knowledge: Knowledge) -> list[WheelSource]:
    return list(map(WheelSource.of, knowledge.in_force("source")))


def consented_sources(knowledge: Knowledge, consents: Collection[str]) -> list[WheelSource]:
    """Return the sources that `--prebuilt` allows, in its order, which decides between two wheels of one release."""
    consents = [word.strip() for text in consents for word in text.split(",")]
    known = sorted({source.consent for source in all_sources(knowledge.whole())})
    for consent in consents:
        if consent not in known:
            hint = suggestion(consent, known, f"use {' or '.join(known)}, or describe it in a rules file")
            raise InputError(f"--prebuilt {consent} names no source of wheels", hint)
    sources = all_sources(knowledge)
    return [source for consent in dict.fromkeys(consents) for source in sources if source.consent == consent]


def unasked_sources(knowledge: Knowledge, name: str, consents: Collection[str]) -> list[WheelSource]:
    """Return the sources that have wheels of the package, but that the user has not consented to."""
    asked = consented_sources(knowledge, consents)
    return [source for source in all_sources(knowledge) if name in source.packages and source not in asked]


def backend_rules_of(knowledge: Knowledge, consents: Collection[str]) -> set[str]:
    """Return the backend rules that these sources make moot, by offering other builds than PyPI's."""
    return {backend_rule(name) for source in consented_sources(knowledge, consents) for name in source.packages}


def backend_in(text: str) -> Backend | None:
    """Read a backend in any spelling: `cu128`, `cu12.8` and `cu.12.8` are one, as are `rocm720` and `rocm7.2`."""
    return label_backend(f"+{text.replace('.', '') if text.startswith('cu') else text}")


def with_minor(backend: Backend) -> Backend:
    return backend._replace(version=(backend.major, 0)) if backend.is_major_only else backend
