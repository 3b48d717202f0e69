"""Find by bisection how far a break reaches: which releases lack what is missing, and which releases want it."""

from collections.abc import Callable, Iterable, Sequence

from packaging.version import Version

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import BadMetadataError
from accelres.model.lock import LearnedRule
from accelres.model.progress import SILENT, Progress
from accelres.support.versions import release_of
from accelres.verify.files.locked import LockedFiles
from accelres.verify.files.site import Site
from accelres.verify.imports.values import ABSENT, UNDECIDED, Failure, Frame, Module
from accelres.verify.imports.walker import Walker
from accelres.verify.packages import deep_analysis
from accelres.verify.report import PROGRAM, Break, Gap
from accelres.verify.starts import program_breaks
from accelres.verify.wording import cause_of

_NATIVE = ("symbol", "library", "numpy-abi")


class Bisector:
    def __init__(self, site: Site, knowledge: Knowledge, releases: LockedFiles, progress: Progress = SILENT) -> None:
        self._site = site
        self._knowledge = knowledge
        self._releases = releases
        self._progress = progress

    def provider_gap(self, fault: Break) -> Gap | None:
        """Return the provider's releases around the locked one that lack the name or refuse the call."""
        if fault.kind in ("keyword", "argument", "arity", "generated") and fault.provider:
            shallow = self._shallow_for(fault)
            return self._gap(fault.provider, lambda site: not self._recurs(site, fault, shallow))
        if fault.kind not in ("name", "module") or not fault.provider:
            return None
        return self._gap(fault.provider, lambda site: self._offers(site, fault))

    def rule_for(self, fault: Break) -> LearnedRule | None:
        """Return the rule that makes a resolver avoid the break, or None if no choice of versions cures it."""
        if fault.kind in ("package", "raises"):
            return None
        reason = cause_of(fault, self._site.pins)
        if fault.importer == PROGRAM:
            gap = self.provider_gap(fault)
            if not (fault.provider and gap and gap.outside):
                return None
            return LearnedRule("", "", provider=fault.provider, needs=gap.outside, reason=f"{fault.file}: {reason}")
        importer = self._site.distributions[fault.importer]
        if fault.kind in _NATIVE:
            assert fault.provider is not None
            locked = self._site.pins[fault.provider]
            needs = "<2" if fault.kind == "numpy-abi" else f"!={locked}"
            versions = f"=={release_of(importer.version)}"
            return LearnedRule(importer.name, versions, provider=fault.provider, needs=needs, reason=reason)
        affected = self._importer_gap(fault)
        provider, gap = fault.provider, self.provider_gap(fault)
        if fault.kind == "unbound" and TORCH in self._site.distributions:
            # A guard skipped an import, and the guard that matters here is nearly always a test of torch's version.
            provider, gap = TORCH, self._gap(TORCH, lambda site: not self._recurs(site, fault, (TORCH,)))
        if provider and gap and gap.outside:
            return LearnedRule(importer.name, affected.inside, provider=provider, needs=gap.outside, reason=reason)
        if affected.outside:
            return LearnedRule(
                importer.name, affected.inside, provider=importer.name, needs=affected.outside, reason=reason
            )
        return None

    def _importer_gap(self, fault: Break) -> Gap:
        shallow = self._shallow_for(fault)
        return self._gap(fault.importer, lambda site: not self._recurs(site, fault, shallow))

    def _shallow_for(self, fault: Break) -> list[str]:
        """Return the packages that need not be followed to show the break. Skipping them is far quicker."""
        with deep_analysis(self._site):
            for followed in ((fault.importer,), (fault.importer, fault.provider)):
                others = [name for name in self._site.distributions if name not in followed or name == TORCH]
                if self._recurs(self._site, fault, others):
                    return others
        return [TORCH]

    def _gap(self, name: str, is_outside: Callable[[Site], bool]) -> Gap:
        def test(version: str) -> bool:
            self._progress.status(f"trying {name} {version}")
            try:
                site = self._site.replacing(self._releases.release(name, version))
                with deep_analysis(site):
                    return is_outside(site)
            except BadMetadataError:
                return False

        return find_gap(self._releases.versions(name), self._site.pins[name], test)

    def _offers(self, site: Site, fault: Break) -> bool:
        if site.find(fault.missing) or fault.kind == "module":
            return bool(site.find(fault.missing))
        has = look_up(site, self._knowledge, fault.missing)
        # A name that may be made at run time is settled by repeating the import that showed the break.
        return not self._recurs(site, fault, (TORCH,)) if has is None else has

    def _recurs(self, site: Site, fault: Break, shallow: Sequence[str]) -> bool:
        walker = Walker(site, self._knowledge, shallow=shallow)
        if fault.script:
            return any(
                found.identity == fault.identity for found in program_breaks(walker, site.program.files[fault.script])
            )
        importer = site.distributions[fault.importer]
        if fault.in_call:
            return any(found.identity == fault.identity for found in walker.try_call(*fault.entry.split(":")))
        module = next((name for name, path in importer.modules.items() if path == fault.file), None)
        starts = importer.entries if fault.entry in importer.entries or module is None else [module, fault.entry]
        met = (walker.try_import(*start.split(":")) for start in starts if start)
        return any(found.identity == fault.identity for breaks in met for found in breaks)


def look_up(site: Site, knowledge: Knowledge, dotted: str) -> bool | None:
    """Tell whether a dotted name exists in the site, or return None if that cannot be told."""
    holder, _, name = dotted.rpartition(".")
    modules = Walker(site, knowledge, shallow=site.distributions).modules
    frame = Frame(Module("__main__", None))
    try:
        module = modules.import_module(holder, frame)
        value = modules.look_up(module, name, frame, importing=True) if isinstance(module, Module) else UNDECIDED
    except Failure:
        return False
    return None if value is UNDECIDED else value is not ABSENT


def find_gap(versions: Iterable[str], inside: str, is_outside: Callable[[str], bool], *, downwards: bool = True) -> Gap:
    """Return the consecutive releases around `inside` that fail the test `is_outside`."""
    inside = release_of(inside)
    listed = sorted({release_of(version) for version in versions}, key=Version)
    usable = [each for each in listed if Version(inside).is_prerelease or not Version(each).is_prerelease]
    older = [each for each in reversed(usable) if downwards and Version(each) < Version(inside)]
    newer = [each for each in usable if Version(each) > Version(inside)]
    down, up = first_passing(older, is_outside), first_passing(newer, is_outside)
    within = (*reversed(older[:down]), inside, *newer[:up])
    return Gap(next(iter(older[down:]), None), within, next(iter(newer[up:]), None))


def first_passing(versions: Sequence[str], passes: Callable[[str], bool]) -> int:
    """Return the position of the first version that passes, or the length if none does.

    The search doubles its stride before it bisects, since that version is usually near the start.
    """
    failed, stride = -1, 1
    while True:
        if failed == len(versions) - 1:
            return len(versions)
        passed = min(failed + stride, len(versions) - 1)
        if passes(versions[passed]):
            break
        failed, stride = passed, stride * 2
    while passed - failed > 1:
        middle = (passed + failed) // 2
        failed, passed = (failed, middle) if passes(versions[middle]) else (middle, passed)
    return passed
