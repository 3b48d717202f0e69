"""Solve one job, and settle what its lock inherits from the one before it."""

from collections.abc import Sequence
from pathlib import Path

from accelres.environment.choosing import find_python
from accelres.environment.interpreter import read_interpreter
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, in_family, is_accelerator_requirement
from accelres.lock.guessing import is_guess
from accelres.lock.job import Job
from accelres.lock.learned import binding, lasting
from accelres.lock.periods import with_earlier_periods
from accelres.lock.problem import Start
from accelres.lock.solve import solve
from accelres.lock.solved import Solved
from accelres.lockfile.files import is_pylock
from accelres.lockfile.requirements import source_trees
from accelres.model.build import Build, torch_change
from accelres.model.errors import ConflictError, InputError, NetworkError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import AS_OF, CODE_READ, LearnedRule, Lock, Via
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.project.recording import rebased
from accelres.resolve.change import NO_CHANGE, ProblemChange
from accelres.resolve.resolver import NoSolutionError


def draft(job: Job, progress: Progress) -> Solved:
    """Make the lock of one job, with its findings. This raises RefusalError if torch would change without consent."""
    start = start_of(job, job.kept)
    solved = _solve_and_read(job, start, progress)
    refuse_torch_change(job, solved)
    for settle in (_with_header, _with_usable_hashes, _with_history, _with_target_findings):
        solved = settle(job, solved)
    return solved


def start_of(job: Job, previous: Lock | None) -> Start:
    """Return what a solve of the job starts from, when it keeps the pins of `previous`."""
    installed, kept = _environment_to_keep(job.settings, job.knowledge) if job.settings.keep_torch else ({}, None)
    learned = previous.learned if previous else ()
    start = Start(job.knowledge, previous, installed=installed, kept=kept, learned=learned)
    return start._replace(code=job.code, code_only_warns=job.predates_code)


def _environment_to_keep(settings: Settings, knowledge: Knowledge) -> tuple[dict[str, Installed], Build]:
    """Return the installed packages that were built for the installed torch, and that torch."""
    # This loads the email package, which would add a tenth to a warm solve.
    from accelres.environment.packages import installed_packages, installed_torch

    python = find_python(settings.python, settings.root)
    interpreter = read_interpreter(python) if python else None
    torch = installed_torch(interpreter) if interpreter else None
    if interpreter is None or torch is None:
        hint = "lock inside the image that has it, name its interpreter with --python, or pass --forget keep-torch"
        raise InputError(f"--keep-torch finds no torch in {python or 'any environment'}", hint)
    return {
        name: package
        for name, package in installed_packages(interpreter).items()
        if in_family(name)
        or is_accelerator_requirement(name)
        or name in knowledge.companions.names
        or knowledge.compiled(name)
    }, torch


def _solve_and_read(job: Job, start: Start, progress: Progress) -> Solved:
    def solve_under(rules: Sequence[LearnedRule], change: ProblemChange = NO_CHANGE) -> Solved:
        return _solve(job, start._replace(learned=rules), progress, change)

    settings = job.settings
    rules, firm = (binding(start.learned, with_additions=each) for each in (not settings.upgrade, False))
    try:
        solved = solve_under(rules)
    except ConflictError:
        if rules == firm:
            raise
        solved = solve_under(firm)
    if (settings.no_verify or settings.no_rules) and not settings.verify:
        return solved
    from accelres.lock.reading import solve_reading  # A plain solve does not load the reader.

    if job.before_reading:
        job.before_reading(solved.lock)
    return solve_reading(job, solved, solve_under, progress)


def _solve(job: Job, start: Start, progress: Progress, change: ProblemChange) -> Solved:
    hashes = not job.settings.no_hashes or is_pylock(job.path)
    try:
        return solve(job.inputs, job.chosen.target, job.settings, progress, start, hashes=hashes, change=change)
    except NoSolutionError as error:
        if error.tried_in_part:
            name = next(cause.other or cause.package for cause in error.causes)
            error.hint = f"{error.hint}\n`accelres why {name}`, with the same options, tries that on the whole stack"
        raise


def _with_header(job: Job, solved: Solved) -> Solved:
    lock = solved.lock
    earlier = {package.name: package.via for package in job.previous.packages} if job.previous else {}
    packages = tuple(
        package._replace(via=_via_from(job.path.parent, package.via, earlier.get(package.name, Via())))
        for package in lock.packages
    )
    options, lock = {**job.options, **lock.options}, lock._replace(is_guess=is_guess(job, lock))
    if (job.previous and CODE_READ in job.previous.options) or (job.code.files and not job.predates_code):
        options[CODE_READ] = True
    # A later accelres that changes no pin must not rewrite the lock.
    is_same = job.previous and job.previous.pins == lock.pins
    lock = lock._replace(knowledge=job.previous.knowledge if job.previous and is_same else job.knowledge.tables.date)
    return solved._replace(lock=lock._replace(packages=packages, options=options, inputs_digest=job.digest))


def _with_history(job: Job, solved: Solved) -> Solved:
    """Carry over what the kept lock knew about its pins: their periods, the rules that hold them, and their test."""
    old, settings = job.kept, job.settings
    lock, left_over = with_earlier_periods(job, old, solved.lock) if old and old.periods else (solved.lock, [])
    is_same = old is not None and old.pins == lock.pins
    if old and is_same and job.text and not settings.upgrade:
        # Kept pins are never tried against newer releases, so the earlier solve knew more about what holds them.
        lock = lock._replace(
            rules=tuple(rule for rule in old.rules if rule not in settings.ignore_rule and not settings.no_rules),
            periods=old.periods if lock.periods and old.inputs_digest == job.digest else lock.periods,
        )
    elif old and is_same and _dated(old) == _dated(lock):
        lock = lock._replace(periods=old.periods)  # Another accelres may end the same period on another day.
    learned = lasting(lock, None if settings.upgrade else old)
    lock = lock._replace(learned=learned, tested=old.tested if old and is_same else None)
    return solved._replace(lock=lock).with_findings(*left_over)


def _dated(lock: Lock) -> set[tuple[str, str, object]]:
    as_of = lock.options.get(AS_OF)
    return {(period.pin, name, as_of) for period in lock.periods for name in period.packages}


def _with_target_findings(job: Job, solved: Solved) -> Solved:
    """Put first what was found about the target. It matters only to a lock that has torch."""
    build = solved.lock.build
    first = [each for each in job.chosen.findings if build and (each.rule != "no-gpu" or build.family == "cpu")]
    if not (job.inputs.requirements or solved.lock.packages) and job.inputs.imported is None:
        first = [Finding("no-requirements", "warning", f"{', '.join(job.settings.sources)} lists no requirements")]
    return solved._replace(findings=(*first, *solved.findings))


def _via_from(folder: Path, via: Via, earlier: Via) -> Via:
    """Name the sources as seen from the lock, so that its bytes do not depend on where the command was run."""
    files, imports = (tuple(rebased(file, Path(), folder) for file in each) for each in (via.files, via.imports))
    # A second file that imports the package is no reason to rewrite the lock.
    return via._replace(files=files, imports=imports and (earlier.imports or imports))


def refuse_torch_change(job: Job, solved: Solved) -> None:
    """Raise RefusalError if the new lock lowers or swaps the kept lock's torch without consent."""
    previous = job.kept
    old, new = previous.build if previous else None, solved.lock.build
    change = torch_change(old, new) if old and new else None
    if old and new and old.origin == "environment" != new.origin and old.version != new.version:
        change = change or f"replace the environment's torch {old} with {new}"
    if change and not (job.settings.allow_torch_change or (new and _takes_pypi_as_advised(job, new))):
        reasons = "".join(f"\n- {line}" for line in solved.holds.get(TORCH, ()))
        if previous and previous.target.hardware != solved.lock.target.hardware:
            reasons += f"\n- the target changed from {previous.target.hardware} to {solved.lock.target.hardware}"
        hint = f"{job.path} is unchanged; pass --allow-torch-change to accept this, or pin torch to keep it"
        raise RefusalError(f"this would {change}{':' if reasons else ''}{reasons}", hint)


def _takes_pypi_as_advised(job: Job, new: Build) -> bool:
    """Tell whether `--torch-backend pypi` names the torch that is installed, or replaces one that could not be had."""
    settings, old = job.settings, job.kept
    if settings.torch_backend != "pypi" or "torch_backend" not in settings.typed or not (old and old.build):
        return False
    from accelres.environment.packages import installed_torch  # As in _environment_to_keep.

    python = find_python(settings.python, settings.root)
    if installed := installed_torch(read_interpreter(python)) if python else None:
        return installed.version == new.version and old.target == job.chosen.target
    return old.from_catalogue and old.build.release == new.release


def _with_usable_hashes(job: Job, solved: Solved) -> Solved:
    """Say if only accelres will check the hashes, and refuse a lock that needs hashes which cannot be had."""
    lock = solved.lock
    if lock.from_catalogue and solved.index_failure:
        refusals = {
            "--require-hashes is set": job.settings.require_hashes,
            "a pylock.toml needs each wheel's address": is_pylock(job.path),
            f"{job.path} would lose its hashes": job.previous and job.previous.hashed and not job.settings.no_hashes,
        }
        if reason := next((reason for reason, applies in refusals.items() if applies), None):
            cause = solved.index_failure.message
            hint = "name a mirror with --torch-index-url, or try --torch-backend pypi"
            raise NetworkError(f"{cause}; the catalogue cannot stand in, because {reason}", hint)
    names = source_trees(lock) if lock.hashed and not is_pylock(job.path) else []
    if not names:
        return solved
    cause = f"pip refuses hashes beside a path or git requirement ({', '.join(names)})"
    if job.settings.require_hashes:
        raise RefusalError(cause, "write a pylock.toml instead: -o pylock.toml")
    cause += ", so the lock keeps them in comments, which only accelres checks"
    return solved.with_findings(Finding("no-hashes", "note", cause, "pip and uv check those of a pylock.toml too"))
