"""Work out what must change for an environment to hold a lock, without changing anything."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_version

from accelres.environment import dist_info
from accelres.inputs.evaluate import expand_variables
from accelres.install.editable import metadata_changed
from accelres.install.environment import Environment
from accelres.install.guard.record import guarded_build
from accelres.install.libraries import overwritten_libraries, twin_key
from accelres.install.ownership import Ownership, is_bound_to_torch, was_compiled
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, TRITON, in_family, is_accelerator_requirement, is_triton
from accelres.model.build import Build, backend_of_label, torch_change
from accelres.model.errors import RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Installed
from accelres.support.names import some_of
from accelres.support.untrusted import without_credentials
from accelres.support.versions import has_label, matches, release_of

_NEVER_STRAY = ("pip", "setuptools", "wheel", "accelres")
_INTERRUPTED, _ASKED_FOR = "an install was interrupted", "asked for"


class Change(NamedTuple):
    package: LockedPackage
    replaces: str | None = None
    """This version is installed now."""
    reason: str | None = None
    """This says why a version that is already there is installed again."""


class Plan(NamedTuple):
    install: tuple[Change, ...]
    remove: tuple[Installed, ...]
    old_torch: Build | None
    torch: Build | None
    """The environment holds this torch afterwards."""
    pins: Mapping[str, str]
    """The environment holds these packages afterwards."""
    findings: tuple[Finding, ...] = ()

    @property
    def changes_torch(self) -> bool:
        return self.old_torch != self.torch


def make_plan(
    lock: Lock,
    environment: Environment,
    knowledge: Knowledge,
    *,
    exact: bool = False,
    again: Collection[str] = (),
    unwanted: Collection[str] = (),
    ownership: Ownership | None = None,
) -> Plan:
    """Plan an install. Packages in `again` are reinstalled, and those in `unwanted` are removed unless locked.

    With `ownership`, a package that was built for torch stays unless a sync put it there.
    """
    _require_provided(lock, environment)
    installed, old_torch = environment.packages, environment.torch
    wanted = {package.name: package for package in lock.packages if not package.provided}
    locked = _locked_build(lock, knowledge) if TORCH in wanted else None
    replaces_torch = locked is not None and not _holds_torch(environment, wanted[TORCH], locked)
    torch = locked if replaces_torch else old_torch

    provided = {package.name for package in lock.packages if package.provided}
    tritons = set(filter(is_triton, installed)) if old_torch and TORCH not in wanted else set()
    findings = []
    if tritons and TRITON in wanted.keys() - tritons:
        del wanted[TRITON]
        cause = f"triton is left out: it would overwrite the files of torch's own {min(tritons)}"
        findings.append(Finding("one-triton", "warning", cause, f"to have it, uninstall {min(tritons)} first"))

    stays = environment.closure({*_NEVER_STRAY, *provided, *(tritons if TORCH in provided else ())})
    others = {name for name, package in installed.items() if name not in lock.pins and environment.owns(package)}
    going = others - stays if exact else others & (environment.unfinished.remove | {*unwanted} - stays)
    if ownership and (spared := _spared(going, environment, knowledge, ownership)):
        going -= _without_torch(environment).closure(spared)
        cause = f"kept {some_of(spared)}: not in the lock, but built for torch and not installed by a sync"
        fix = "list it with `accelres add`, or remove it with `accelres sync --allow-torch-change`"
        findings.append(Finding("hand-installed", "note", cause, fix))
    if replaces_torch:
        going |= _old_backend(others - going, wanted, environment)
    overwritten = {} if replaces_torch else overwritten_libraries(environment)
    intruders = {twin for library, twin in overwritten.items() if library in wanted} & others
    going |= intruders - environment.closure((others | provided) - intruders)
    if TORCH in going:
        torch = None
    remove = tuple(installed[name] for name in sorted(going))
    vanishing = {file for package in remove for file in dist_info.files_of(package)}

    def reason_to_repeat(package: LockedPackage, present: Installed) -> str | None:
        built_for = dist_info.read_note(present, dist_info.BUILT_FOR).get("torch")
        if package.name in environment.unfinished.install or dist_info.is_incomplete(present):
            return _INTERRUPTED
        if torch and (built_for != str(torch) if built_for else package.compiled and replaces_torch):
            return "built for another torch"
        was_prebuilt = package.direct is None and prebuilt_source(present)
        if replaces_torch and package.name != TORCH and (was_prebuilt or _is_of_old_build(present, environment)):
            return "made for another torch"
        if package.name in overwritten:
            return f"overwritten by {overwritten[package.name]}"
        if vanishing and not vanishing.isdisjoint(dist_info.files_of(present)):
            return "shares files with a removed package"
        if not _has_origin(present, package) or (replaces_torch and package.name == TORCH):
            return "from another source" if present.direct is None or package.direct is None else "from its source"
        return _ASKED_FOR if package.name in again else None

    install = []
    for name, package in wanted.items():
        present = installed.get(name)
        if present is None or not _has_version(present, package):
            install.append(Change(package, present.version if present else None))
        elif reason := reason_to_repeat(package, present):
            install.append(Change(package, present.version, reason))
    pins = {name: package.version for name, package in installed.items() if name not in going} | lock.pins
    plan = Plan(install=tuple(install), remove=remove, old_torch=old_torch, torch=torch, pins=pins)
    return plan._replace(findings=(*findings, *_left_behind(plan, wanted, environment, knowledge)))


def needs_consent(
    plan: Plan, environment: Environment, knowledge: Knowledge, lock: Lock, ownership: Ownership | None
) -> str | None:
    """Describe what the plan would do to torch or to what was built for it, if that needs `--allow-torch-change`."""
    # `install` keeps no record of what it put there, so it answers for the lock's packages and for torch's family.
    known = ownership or Ownership(dict.fromkeys((*lock.pins, *filter(in_family, environment.packages))))
    return _harm_to_torch(plan, environment, ownership) or _harm_to_builds(plan, lock, environment, knowledge, known)


def _harm_to_torch(plan: Plan, environment: Environment, ownership: Ownership | None) -> str | None:
    old, present = plan.old_torch or guarded_build(environment.prefix), environment.packages.get(TORCH)
    if old is None or not plan.changes_torch:
        return None
    may_go = ownership and ownership.may_remove_torch and (present is None or ownership.covers(present))
    if may_go and plan.torch is None and not environment.is_vendor_torch:
        return None
    return torch_consent(old, plan.torch, is_vendor=environment.is_vendor_torch)


def _harm_to_builds(
    plan: Plan, lock: Lock, environment: Environment, knowledge: Knowledge, ownership: Ownership
) -> str | None:
    """Describe how the plan would replace or break something that the user built for torch."""
    installed, going = environment.packages, {package.name for package in plan.remove}
    replaced = {change.package.name for change in plan.install if change.reason not in (_INTERRUPTED, _ASKED_FOR)}
    stranded = installed.keys() - lock.pins.keys() - going if plan.old_torch and plan.changes_torch else set()
    for name in sorted(stranded | (replaced & installed.keys())):
        package = installed[name]
        is_at_risk = environment.owns(package) and (name in stranded or _is_own_build(package, knowledge))
        if is_at_risk and not ownership.covers(package) and is_bound_to_torch(package, knowledge):
            fate = "break" if name in stranded else "replace"
            return f"{fate} {name} {package.version}, which was built for this torch and not installed by a sync"
    return None


def _is_own_build(package: Installed, knowledge: Knowledge) -> bool:
    """Tell whether the package may be the only copy of a build, unlike a published wheel or one that we compiled."""
    if dist_info.read_note(package, dist_info.BUILT_FOR) or prebuilt_source(package):
        return False
    if direct := package.direct:
        return not direct.editable and (direct.is_local or direct.kind == "git")
    return knowledge.compiled(package.name) is not None


def torch_consent(old: Build, new: Build | None, *, is_vendor: bool) -> str | None:
    """Describe the step from one torch to another, or to none, if it needs consent."""
    if new is None:
        return f"remove torch {old}"
    if is_vendor:
        return f"replace the vendor's torch {old}, which no index can put back, with {new}"
    return torch_change(old, new)


def prebuilt_source(package: Installed) -> str:
    """Return the value of `--prebuilt` under which the package was installed, if any."""
    return str(dist_info.read_note(package, dist_info.PREBUILT).get("source", ""))


def _require_provided(lock: Lock, environment: Environment) -> None:
    absent = []
    for package in (package for package in lock.packages if package.provided):
        present = environment.packages.get(package.name)
        if present is None or not _same_version(present.version, package.version):
            absent.append(f"{package.name} {package.version} (found {present.version if present else 'none'})")
        elif package.name == TORCH and lock.build and not environment.has_backend(lock.build.backend):
            absent.append(f"torch {lock.build} (found {environment.torch})")
    if absent:
        raise RefusalError(
            f"the lock expects {environment.prefix} to provide {some_of(absent)}",
            "install it in the image that it was made for (--python), or run `accelres lock --keep-torch` here",
        )


def _locked_build(lock: Lock, knowledge: Knowledge) -> Build:
    """Return the lock's torch build. If an edit made the pin and the header differ, the pin wins."""
    version = lock.pins[TORCH]
    if lock.build and lock.build.version == version:
        return lock.build
    if backend := backend_of_label(version):
        return Build(version, backend, "index")
    return knowledge.catalogue.pypi_build(version, lock.target.platform)._replace(version=version)


def _holds_torch(environment: Environment, locked: LockedPackage, build: Build) -> bool:
    present = environment.packages.get(TORCH)
    if present is None or environment.torch is None or not _has_version(present, locked):
        return False
    if locked.direct and _has_origin(present, locked):
        return True
    return environment.has_backend(build.backend) and not environment.is_vendor_torch


def _same_version(one: str, other: str) -> bool:
    return one == other or canonicalize_version(one) == canonicalize_version(other)


def _has_version(present: Installed, package: LockedPackage) -> bool:
    """Tell whether the locked version is installed. Some wheels have a label in their name but not their metadata."""
    unlabelled = package.direct is not None and _same_version(present.version, release_of(package.version))
    return _same_version(present.version, package.version) or (unlabelled and _has_origin(present, package))


def _has_origin(present: Installed, package: LockedPackage) -> bool:
    wanted, found = package.direct, present.direct
    if wanted is None:
        return found is None or found.kind == "archive"
    if found is None or found.kind != wanted.kind:
        return False
    if wanted.kind == "git":
        return (found.revision, found.subdirectory) == (wanted.revision, wanted.subdirectory)
    if wanted.kind == "directory":
        # A copy of a folder may be out of date; an editable install is not, unless its metadata has changed.
        folder = os.path.realpath(f"{expand_variables(wanted.location)}/{wanted.subdirectory or ''}")
        is_linked = wanted.editable and found.editable and os.path.realpath(found.location) == folder
        return is_linked and not metadata_changed(Path(folder), present)
    recorded = dist_info.read_note(present, dist_info.ORIGIN).get("archive_info", {}).get("hashes", {}).get("sha256")
    if recorded and (digests := {file.sha256 for file in package.files if file.sha256}):
        return recorded in digests
    if wanted.is_local:
        return os.path.realpath(found.location) == os.path.realpath(wanted.location)
    return found.location == without_credentials(wanted.location)


def _is_of_old_build(present: Installed, environment: Environment) -> bool:
    """Tell whether a package may belong to the old torch though its version matches, as a vendor's triton may."""
    return not has_label(present.version) and (
        in_family(present.name) or (environment.is_vendor_torch and is_triton(present.name))
    )


def _old_backend(others: set[str], wanted: Collection[str], environment: Environment) -> set[str]:
    """Find twins of locked packages, and the old torch's accelerator libraries that nothing else needs."""
    libraries = {name for name in others if is_accelerator_requirement(name)}
    locked = set(map(twin_key, wanted))
    twins = {name for name in libraries if twin_key(name) in locked}
    # A vendor's torch need not declare the triton that came with it.
    orphans = (libraries & environment.closure([TORCH])) | (set(filter(is_triton, others)) - {TRITON})
    return twins | (orphans - _without_torch(environment).closure(others - orphans))


def _without_torch(environment: Environment) -> Environment:
    return environment._replace(packages={name: each for name, each in environment.packages.items() if name != TORCH})


def _spared(going: set[str], environment: Environment, knowledge: Knowledge, ownership: Ownership) -> list[str]:
    """Find the packages that the user built or installed for torch. torch's own libraries share its fate."""
    of_torch = environment.closure([TORCH])
    packages = (environment.packages[name] for name in sorted(going - of_torch))
    return [each.name for each in packages if not ownership.covers(each) and is_bound_to_torch(each, knowledge)]


def _left_behind(
    plan: Plan, wanted: Collection[str], environment: Environment, knowledge: Knowledge
) -> Iterator[Finding]:
    """Warn of installed packages that the lock does not cover, and that the plan breaks."""
    changed = {change.package.name for change in plan.install} | {package.name for package in plan.remove}
    for name, package in environment.packages.items() if changed else ():
        if name in wanted or name in changed:
            continue
        broken = [
            need
            for need in environment.needs_of(package)
            if need.name in changed and not (need.name in plan.pins and matches(need.specifier, plan.pins[need.name]))
        ]
        fix = f"install a version of {name} that fits, or uninstall it"
        if broken:
            held = f"{broken[0].name} {plan.pins[broken[0].name]}" if broken[0].name in plan.pins else "none"
            cause = f"the installed {name} {package.version} needs {broken[0]}, and gets {held}"
            yield Finding("left-behind", "warning", cause, fix)
        elif plan.changes_torch and (in_family(name) or was_compiled(package, knowledge)):
            cause = f"the installed {name} {package.version} was built for torch {plan.old_torch}"
            yield Finding("left-behind", "warning", cause, fix)
