"""The builds that a companion's publisher offers where PyPI's wheel will not do."""

from typing import Any

from accelres.knowledge.database import Knowledge
from accelres.knowledge.fit import backends_for, fitting_builds_of, preference
from accelres.knowledge.sources import WheelBuild, all_sources
from accelres.knowledge.tables import numbers
from accelres.model.build import Backend, Build
from accelres.model.target import Target
from accelres.support.versions import matches, release_of

PUBLISHERS = "publishers"
Variant = dict[str, Any]


def publisher_offer(knowledge: Knowledge, name: str, version: str, build: Build | None, target: Target) -> str | None:
    """Return advice that names a publisher's build that fits: of `version` if there is one, or else the newest.

    With `build`, only variants for its kind of torch (and its CUDA major) are offered.
    """
    publisher = knowledge.tables.load("publishers.toml").get(name)
    if not isinstance(publisher, dict):
        return None
    variants = [variant for variant in publisher["builds"] if _suits(knowledge, variant, build, target)]
    variants.sort(key=lambda variant: preference(knowledge, _backend(variant), target))
    for release in (release_of(version), *reversed(knowledge.companions.versions(name))):
        for variant in variants:
            is_built = matches(variant["versions"], release) and _has_torch(knowledge, name, release, variant, target)
            if is_built and _runs(knowledge, name, release, _backend(variant), target):
                return f"`--prebuilt {PUBLISHERS}` finds {name} {release}+{variant['label']}, which fits this target"
    return None


def _backend(variant: Variant) -> Backend:
    return Backend.parse(variant.get("backend") or variant["label"])


def _suits(knowledge: Knowledge, variant: Variant, build: Build | None, target: Target) -> bool:
    backend, platform = _backend(variant), target.platform
    if build and backend.family != build.family:
        return False
    if build and build.family == "cuda" and backend.major != build.backend.major:
        return False
    glibc = numbers(variant.get("tag", "").partition("_")[2].replace("_", "."))
    return (
        backend in backends_for(knowledge, target)
        and (platform.key == "linux_x86_64" or (platform.key == "linux_aarch64" and "aarch64" in variant))
        and glibc <= platform.effective_version
        and ("python" not in variant or numbers(variant["python"]) == target.python_release[:2])
    )


def _runs(knowledge: Knowledge, name: str, version: str, backend: Backend, target: Target) -> bool:
    """Whether the build runs on the target, judging by the known facts about its kernels and libraries."""
    sources = (each for each in all_sources(knowledge) if name in each.packages)
    builds = (source.with_facts(name, version, WheelBuild(backend=backend)) for source in sources)
    return all(built and not built.misfit(knowledge, target) for built in builds)


def _has_torch(knowledge: Knowledge, name: str, release: str, variant: Variant, target: Target) -> bool:
    companion = knowledge.companions.lookup(name, release, None)
    if companion is None or knowledge.companions.is_yanked(name, release):
        return False
    if "tag" not in variant:
        return True
    versions = (version for version in knowledge.catalogue.releases if matches(companion.torch, version))
    return any(
        b.backend == _backend(variant) for version in versions for b in fitting_builds_of(knowledge, version, target)
    )
