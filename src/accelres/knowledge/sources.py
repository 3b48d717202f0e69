"""The hosts of prebuilt wheels, and what a wheel's label and page say about the torch that it was built for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from accelres.knowledge.constraints import label_backend
from accelres.knowledge.database import Entry, Knowledge
from accelres.knowledge.tables import numbers
from accelres.model.build import Backend, Build
from accelres.model.errors import InputError
from accelres.model.target import Target
from accelres.support.names import suggestion
from accelres.support.versions import matches, parse_version

HOLD_DAYS = 365
"""How far a wheel may hold back a torch that nothing pins."""


class WheelBuild(NamedTuple):
    """How a wheel was built. What is None or empty does not limit it."""

    torch: str | None = None
    """The series, such as `2.8`."""
    backend: Backend | None = None
    cxx11_abi: bool | None = None
    kernels: tuple[str, ...] = ()
    glibc: str | None = None

    def loads_beside(self, build: Build) -> bool:
        if self.torch:
            release = parse_version(build.release)
            # The C++ interface of a nightly or of a vendor's snapshot is not yet that of the release.
            if release is None or release.is_prerelease or series(build.release) != self.torch:
                return False
        if self.cxx11_abi is not None and self.cxx11_abi != (build.cxx11_abi is not False):
            return False
        if self.backend is None:
            return True
        # A wheel that links to torch and names no ABI has that of one very build.
        is_exact = self.torch and self.cxx11_abi is None
        return (self.backend if is_exact else self.backend.without_minor()).covers(build.backend)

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
    seen: Mapping[str, str]
    seen_on: tuple[str, ...]

    @classmethod
    def of(cls, entry: Entry) -> WheelSource:
        return cls(
            entry["id"],
            entry.get("consent") or entry["id"],
            tuple(entry["packages"]),
            tuple(entry["labels"]),
            entry.get("page", ""),
            entry.get("variants", ""),
            entry.get("home", ""),
            tuple(entry.get("backends", ())),
            entry.get("repository", ""),
            entry.get("versions", ""),
            entry.get("own-torch", ""),
            entry.get("same-version-as", ""),
            tuple(entry.get("facts", ())),
            entry.get("seen", {}),
            tuple(entry.get("seen-on", ())),
        )

    @property
    def is_per_release(self) -> bool:
        """Whether it is asked only about a release that the search has reached."""
        return "{version}" in self.page or bool(self.versions)

    @property
    def prefixes(self) -> list[str]:
        """How the addresses of its files begin."""
        own = ["/".join(self.page.split("/")[:3]) + "/"] if self.page else []
        return own + ([f"https://github.com/{self.repository}/releases/"] if self.repository else [])

    def read_label(self, version: str, of_page: WheelBuild) -> WheelBuild | None:
        """None if the label has none of the source's forms. What it says outranks the page."""
        label = version.partition("+")[2].lower()
        match = next(filter(None, (re.fullmatch(pattern, label) for pattern in self.labels)), None)
        if match is None:
            return None
        torch, backend, abi = map(match.groupdict().get, ("torch", "backend", "abi"))
        built = WheelBuild(
            (torch if "." in torch else f"{torch[0]}.{torch[1:]}") if torch else of_page.torch,
            backend_in(backend) if backend else of_page.backend,
            abi in ("true", "1") if abi else None,
        )
        return None if backend and built.backend is None else built

    def with_facts(self, name: str, version: str, built: WheelBuild) -> WheelBuild | None:
        """Adds what is known and not in the label. None for a wheel that is known not to work."""
        for fact in self.facts:
            backend = backend_in(fact.get("backend", ""))
            if (
                fact.get("package", name) == name
                and matches(fact.get("versions", ""), version.partition("+")[0])
                and matches(fact.get("torch", ""), built.torch or "")
                and (backend is None or (built.backend is not None and backend.covers(built.backend)))
            ):
                if fact.get("unusable"):
                    return None
                built = built._replace(
                    cxx11_abi=fact.get("cxx11-abi", built.cxx11_abi),
                    kernels=tuple(fact.get("kernels", built.kernels)),
                    glibc=fact.get("glibc", built.glibc),
                )
        return built


def all_sources(knowledge: Knowledge) -> list[WheelSource]:
    return list(map(WheelSource.of, knowledge.in_force("source")))


def consented_sources(knowledge: Knowledge, consents: Collection[str]) -> list[WheelSource]:
    """In the order of the option's values, which decides between two wheels of one release."""
    known = sorted({source.consent for source in all_sources(knowledge.whole())})
    for consent in consents:
        if consent not in known:
            hint = suggestion(consent, known, f"use {' or '.join(known)}")
            raise InputError(f"--prebuilt {consent} names no source of wheels", hint)
    sources = all_sources(knowledge)
    return [source for consent in dict.fromkeys(consents) for source in sources if source.consent == consent]


def known_offer(
    knowledge: Knowledge, name: str, releases: Collection[str], build: Build, target: Target
) -> dict[str, str]:
    """For each value of `--prebuilt`, the newest of these releases of torch that the bundled table says it serves."""
    offers: dict[str, str] = {}
    for source in all_sources(knowledge):
        if name in source.seen and f"{build.family} {target.platform.key}" in source.seen_on:
            served = [release for release in releases if matches(source.seen[name], release)]
            offers |= {source.consent: series(max(served, key=numbers))} if served else {}
    return offers


def backend_in(text: str) -> Backend | None:
    """`cu128`, `cu12.8` and `cu.12.8` are one backend, as are `rocm720` and `rocm7.2`."""
    return label_backend(f"+{text.replace('.', '') if text.startswith('cu') else text}")


def series(release: str) -> str:
    return ".".join(release.split(".")[:2])
