"""The builds that a companion's publisher offers where PyPI's wheel will not do."""

from __future__ import annotations

from typing import Any

from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.companion_table import companions
from accelres.knowledge.fit import backends_for, fitting_builds_of, preference
from accelres.knowledge.tables import load, numbers
from accelres.model.build import Build, family_of, runtime_of
from accelres.model.target import Target
from accelres.support.versions import matches

Variant = dict[str, Any]


def own_build_line(name: str, version: str, build: Build | None, target: Target) -> str | None:
    """Requirement lines for the publisher's build that fits: of `version` if there is one, else the newest.

    With `build`, only variants for its kind of torch (and its CUDA major) are offered.
    """
    publisher = load("publishers.toml").get(name)
    if not isinstance(publisher, dict):
        return None
    variants = [variant for variant in publisher["builds"] if _suits(variant, build, target)]
    variants.sort(key=lambda variant: preference(_backend(variant), target))
    for release in (version.partition("+")[0], *reversed(companions().versions(name))):
        for variant in variants:
            if matches(variant["versions"], release) and _has_torch(name, release, variant, target):
                template: str = publisher["wheel" if "tag" in variant else "index"]
                return template.format(version=release, machine=target.platform.machine, **variant)
    return None


def _backend(variant: Variant) -> str:
    return str(variant.get("backend", variant["label"]))


def _suits(variant: Variant, build: Build | None, target: Target) -> bool:
    backend, platform = _backend(variant), target.platform
    if build and family_of(backend) != build.family:
        return False
    if build and build.family == "cuda" and runtime_of(backend)[0] != runtime_of(build.backend)[0]:
        return False
    glibc = numbers(variant.get("tag", "").partition("_")[2].replace("_", "."))
    return (
        backend in backends_for(target)
        and (platform.key == "linux_x86_64" or (platform.key == "linux_aarch64" and "aarch64" in variant))
        and glibc <= platform.effective_version
        and ("python" not in variant or numbers(variant["python"]) == target.python_release[:2])
    )


def _has_torch(name: str, release: str, variant: Variant, target: Target) -> bool:
    companion = companions().lookup(name, release, None)
    if companion is None or companions().is_yanked(name, release):
        return False
    if "tag" not in variant:
        return True
    versions = (version for version in catalogue().releases if matches(companion.torch, version))
    return any(b.backend == _backend(variant) for version in versions for b in fitting_builds_of(version, target))
