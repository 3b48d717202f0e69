"""Solve, read the wheels, and solve again around what would not import.

Unasked, the reading is a preference: it keeps a cure only if that does no harm, and otherwise warns. Under `--verify`
its rules are requirements, and a break that is left is an error.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.job import Job
from accelres.lock.learned import READ, learned_findings
from accelres.lock.solved import Solved
from accelres.model.build import torch_change
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError, ConflictError
from accelres.model.finding import Finding, Place
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import Progress
from accelres.resolve.change import NO_CHANGE, ProblemChange
from accelres.support.names import names, some_of
from accelres.support.versions import release_of
from accelres.verify.files.program import Program
from accelres.verify.report import PROGRAM, Break
from accelres.verify.verification import Verification, heeded, listed_in
from accelres.verify.wording import finding_of

MOST_READINGS = 12
MOST_CODE = 10**6
"""Unasked, this many characters of the user's code are followed, which keeps a first lock of a large project quick."""
TRUSTED_KINDS = ("name", "module", "package", "stdlib", "keyword", "argument", "arity", "generated", "unbound")
"""Unasked, only these kinds of break move a version. benchmarks/false_alarms.py holds them against real imports."""
DAYS_BACK = 730
"""How far a package may go back to escape its own break, or to mend a part of a library that may never be used."""
DAYS_BACK_FOR_A_CALL = 365

Solve = Callable[[Sequence[LearnedRule], ProblemChange], Solved]
"""Solves the job under these learned rules, and no others."""


def solve_reading(job: Job, first: Solved, solve: Solve, progress: Progress) -> Solved:
    """Return the lock that reading leads to from the `first` solution, with its findings."""
    reader = _Reader(job, solve, progress)
    if job.settings.verify:
        return reader.insist(first)
    try:
        return reader.prefer(first)
    except Exception as error:  # Nobody asked for the reading, so not even a fault in it may cost the lock.
        cause = error.message if isinstance(error, AccelresError) else repr(error)
        return first.with_findings(_unread(f"the wheels' code was not read: {cause}"))


class _Reader:
    def __init__(self, job: Job, solve: Solve, progress: Progress) -> None:
        self._job, self._solve, self._progress = job, solve, progress
        upgraded = names(job.settings.upgrade_package)
        kept = job.kept.pins if job.kept and not job.settings.upgrade else {}
        self._kept = {name: version for name, version in kept.items() if name not in upgraded}

    def insist(self, solved: Solved) -> Solved:
        """Read every package, and solve again under the rules that this teaches, until it teaches none."""
        inherited, program = solved.lock.learned, Program(self._job.code.files)
        for readings_left in reversed(range(MOST_READINGS)):
            with self._index(solved.lock) as index:
                reading = Verification(solved.lock, self._job.knowledge, program, index, self._progress)
                breaks = heeded(reading.report(), self._job.settings.ignore_rule)
                if readings_left and (rules := _required_rules(reading, breaks, solved.lock)):
                    solved = self._under(solved.lock.learned, rules, inherited)
                    continue
                calls = [fault for fault in breaks if fault.in_call and readings_left]
                if (better := self._cured(solved, calls, reading, index)) is solved:
                    solved = solved.with_findings(*reading.findings(breaks))
                    break
                solved = better
        return solved.with_findings(*learned_findings([rule for rule in solved.lock.learned if rule not in inherited]))

    def prefer(self, solved: Solved) -> Solved:
        """Read what is new in the lock, and return the first solution on the way that has the fewest breaks."""
        job, met = self._job, []
        baseline, program = _already_read(job, solved.lock), None
        for readings_left in reversed(range(MOST_READINGS)):
            lock = solved.lock
            if baseline == lock.pins:
                met.append((0, solved))
                break
            program = program or Program(() if job.predates_code else job.code.files, MOST_CODE)
            with self._index(lock) as index:
                only = _affected(lock, baseline)
                reading = Verification(lock, job.knowledge, program, index, self._progress, only)
                breaks = list(filter(matters, heeded(reading.report(), job.settings.ignore_rule)))
                trusted = [fault for fault in breaks if fault.kind in TRUSTED_KINDS and readings_left]
                better = self._cured(solved, trusted, reading, index)
                met.append((len(breaks), solved.with_findings(*self._remarks(lock, breaks, reading))))
            if better is solved:
                break
            solved = better
        _, best = min(met, key=lambda each: each[0])
        told = job.previous.learned if job.previous and not job.settings.upgrade else ()
        news = [rule for rule in best.lock.learned if rule.method == READ and rule not in told]
        return best.with_findings(*learned_findings(news))

    def _index(self, lock: Lock) -> PackageIndex:
        # The solve has just asked the indexes, so their pages are fresh.
        settings = self._job.settings._replace(refresh=False, upgrade=False, upgrade_package=())
        return open_index(settings, lock.target, self._progress, self._job.inputs, knowledge=self._job.knowledge)

    def _under(
        self, known: Sequence[LearnedRule], rules: Sequence[LearnedRule], inherited: Sequence[LearnedRule]
    ) -> Solved:
        learned = (*known, *rules)
        try:
            return self._solve(learned, NO_CHANGE)
        except ConflictError as conflict:
            reasons = [f"verification found that {rule.reason}" for rule in learned if rule not in inherited]
            conflict.hint = "\n".join(filter(None, [*reasons, conflict.hint])) or None
            raise

    def _cured(self, solved: Solved, breaks: Sequence[Break], reading: Verification, index: PackageIndex) -> Solved:
        """Apply each harmless cure. Return `solved` itself if there is none."""
        read, tried = solved.lock.pins, set()
        for fault in breaks:
            pair, pins = (fault.importer, fault.provider or fault.missing), solved.lock.pins
            # Another break of the same packages may well go with the first. If not, the next reading shows it.
            has_moved = any(pins.get(name) != read.get(name) for name in pair)
            is_stuck = fault.provider and all(self._is_kept(name, pins) or name == PROGRAM for name in pair)
            if has_moved or is_stuck or pair in tried:
                continue
            tried.add(pair)
            if rule := reading.rule_for(fault):
                attempts = self._attempts(solved.lock, rule._replace(method=READ))
                solved = next((each for each in attempts if self._is_harmless(solved, each, fault, index)), solved)
        return solved

    def _attempts(self, lock: Lock, rule: LearnedRule) -> Iterator[Solved]:
        """Solve under the rule: first without lowering the importer, which is nearer to what the user wants."""
        pins, place = lock.pins, Place("reading the wheels")
        changes = [NO_CHANGE]
        if rule.package and rule.package != rule.provider:
            is_kept = self._is_kept(rule.provider, pins)
            held = (Demand(rule.provider, f"=={release_of(pins[rule.provider])}", place),) if is_kept else ()
            floor = Demand(rule.package, f">={release_of(pins[rule.package])}", place)
            changes = [ProblemChange(constraining=(floor, *held)), ProblemChange(constraining=held)]
        for change in changes:
            with suppress(AccelresError):
                yield self._solve((*lock.learned, rule), change)

    def _is_kept(self, name: str, pins: dict[str, str]) -> bool:
        return name in pins and self._kept.get(name) == pins[name]

    def _is_harmless(self, old: Solved, new: Solved, fault: Break, index: PackageIndex) -> bool:
        """Tell whether the new solution moves no kept pin, drops and builds nothing, and stays near the old one."""
        before, after = old.lock.pins, new.lock.pins
        moved = {name for name in before if after.get(name, before[name]) != before[name]}
        if before == after or (new.error and not old.error) or any(self._is_kept(name, before) for name in moved):
            return False
        if any(each.via.imports and each.name not in after for each in old.lock.packages):
            return False  # An import of the code gives way to a rule, and its break would only seem to be gone.
        built, building = ({each.name for each in one.lock.packages if each.is_source} for one in (old, new))
        if building - built or self._harms_torch(old.lock, new.lock):
            return False
        limited = {fault.importer, fault.provider} if fault.in_call or fault.in_part else {fault.importer}
        for name in moved & limited:
            then, now = (index.listing(name).day_of(release_of(pins[name])) for pins in (after, before))
            if then and now and (now - then).days > (DAYS_BACK_FOR_A_CALL if fault.in_call else DAYS_BACK):
                return False
        return True

    def _harms_torch(self, old: Lock, new: Lock) -> bool:
        """Tell whether torch would leave its accelerator, or change in a way that needs the user's consent."""
        if not new.build or old.build == new.build:
            return False
        if old.build and (old.build.family != new.build.family or new.from_catalogue > old.from_catalogue):
            return True
        locked = self._job.kept.build if self._job.kept else None
        return bool(locked and torch_change(locked, new.build)) and not self._job.settings.allow_torch_change

    def _remarks(self, lock: Lock, breaks: Sequence[Break], reading: Verification) -> Iterator[Finding]:
        """Warn of the breaks that are left, once for each pair of packages."""
        errors = {(each.importer, each.provider or each.missing): each for each in reversed(breaks) if each.is_error}
        for fault in reversed(errors.values()):
            finding = finding_of(fault, lock.pins)
            yield finding._replace(severity="warning", fix=self._way_out(fault, lock) or finding.fix)
        if failures := reading.failures:
            yield _unread(f"the code of {some_of(sorted(failures))} was not read: {failures[min(failures)]}")

    def _way_out(self, fault: Break, lock: Lock) -> str | None:
        if not fault.provider:
            return f"add the package that provides {fault.missing}" if fault.kind == "package" else None
        consent = " --allow-torch-change" * (fault.provider == TORCH and self._job.kept is not None)
        if consent or self._is_kept(fault.provider, lock.pins):
            return (
                f"`accelres lock --upgrade-package {fault.provider}{consent}` may move it, if your requirements allow"
            )
        return f"`accelres verify` names the nearest releases of {fault.provider} that suit it; allow one of those"


def _already_read(job: Job, lock: Lock) -> dict[str, str]:
    """Return the pins that need no reading: those that have passed a test, or else those of the lock in the file."""
    old = job.kept if job.kept and job.kept.tested else job.previous
    if old is None or job.settings.upgrade:
        return {}
    is_same_system = (old.target.python, old.target.platform) == (lock.target.python, lock.target.platform)
    upgraded = names(job.settings.upgrade_package)
    return {name: version for name, version in old.pins.items() if is_same_system and name not in upgraded}


def _affected(lock: Lock, baseline: dict[str, str]) -> set[str]:
    """Return the listed packages that depend on a changed pin. A package that went may have served any of them."""
    listed = set(listed_in(lock))
    if baseline.keys() - lock.pins.keys():
        return listed
    parents = {each.name: each.via.packages for each in lock.packages}
    reached = [name for name, version in lock.pins.items() if baseline.get(name) != version]
    for name in reached:
        reached += [parent for parent in parents.get(name, ()) if parent not in reached]
    return listed.intersection(reached)


def matters(fault: Break) -> bool:
    """Tell whether a lock should try to cure the break."""
    # What may be missing is added too: uv seeds no setuptools, and the lock should not depend on the installer.
    return fault.is_error or fault.in_call or (fault.kind == "package" and not fault.on_demand)


def _required_rules(reading: Verification, breaks: Sequence[Break], lock: Lock) -> list[LearnedRule]:
    """Return one rule for each pair of packages: another break between them may well go with the first."""
    new: dict[tuple[str, str | None], LearnedRule] = {}
    for fault in breaks:
        if matters(fault) and not fault.in_call and (fault.importer, fault.provider) not in new:
            rule = reading.rule_for(fault)
            if rule and rule not in lock.learned:
                new[fault.importer, fault.provider] = rule
    return list(dict.fromkeys(new.values()))


def _unread(cause: str) -> Finding:
    return Finding("verify-unread", "note", cause, "`accelres verify` tries again")
