"""The two examinations of `accelres doctor`: a pasted report, and a real environment."""

import re
from typing import NamedTuple

from accelres.doctor import installed as inspection
from accelres.doctor.advice import prescribe
from accelres.doctor.case import Case
from accelres.doctor.files import file_findings
from accelres.doctor.imports import import_findings
from accelres.doctor.installer_settings import setting_findings
from accelres.doctor.leads import lead_findings
from accelres.doctor.listing import read_listing
from accelres.doctor.lock_files import is_toml_lock, read_toml_lock
from accelres.doctor.lookups import Lookups
from accelres.doctor.messages import message_findings
from accelres.doctor.paste import Paste
from accelres.doctor.report import case_of
from accelres.doctor.twins import stood_in_for
from accelres.environment.choosing import find_python
from accelres.environment.interpreter import Interpreter, read_interpreter
from accelres.inputs.settings import load_knowledge
from accelres.install.environment import Environment
from accelres.knowledge.findings import Stack, known_packages
from accelres.model.build import Build
from accelres.model.errors import HostError, InputError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.project.project import Project
from accelres.project.targeting import choose_target
from accelres.support.names import names
from accelres.support.text import read_text, reject_merge_markers
from accelres.verify.command import verify_environment

MAX_REPORT_LENGTH = 8 * 2**20


class Diagnosis(NamedTuple):
    subject: str
    case: Case
    findings: list[Finding]
    is_understood: bool = True
    """False for a paste in which no package, hardware or error was recognised."""

    @property
    def stack(self) -> Stack:
        return self.case.stack

    @property
    def has_error(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


class Checks(NamedTuple):
    """How deeply to examine an environment."""

    lock: str | None = None
    read_code: bool = True
    import_time_limit: float | None = None
    """Seconds for each import; None imports nothing."""


def read_report(file: str) -> tuple[str, str]:
    """Return the text of a pasted report, and the name to show for it."""
    name = "stdin" if file == "-" else file
    text = read_text(file)
    if len(text) > MAX_REPORT_LENGTH and not is_toml_lock(text):
        hint = "give the part with the error, as in `tail -n 5000 FILE | accelres doctor -`"
        raise InputError(f"this is larger than {MAX_REPORT_LENGTH >> 20} MiB", hint, name)
    if text.count("\0") > len(text) // 100 + 1:
        raise InputError("this is not text", "give a traceback, a package list or an install log", name)
    if re.search(r"(?m)^<{7} ", text) and re.search(r"(?m)^={7}$", text):
        reject_merge_markers(text, name)
    return text, name


def diagnose_report(
    file: str, settings: Settings, profile: str | None, progress: Progress = SILENT, *, online: bool = False
) -> Diagnosis:
    """Examine a pasted report. It may be from any machine, so this one is used only if a traceback's files are here."""
    text, name = read_report(file)
    knowledge, paste = load_knowledge(settings), Paste(text, name)
    known = known_packages(knowledge)
    listing, target = read_toml_lock(text, name, settings) if is_toml_lock(text) else (read_listing(paste, known), None)
    case = case_of(knowledge, paste, listing, settings, profile, target)
    case = case._replace(stack=case.stack._replace(features=settings.feature))
    lookups = Lookups(settings, progress, online)
    explained = message_findings(paste, case, lookups)
    findings = [*explained, *case.findings(), *lead_findings(paste, case, lookups, explained)]
    for package, entries in listing.ambiguous.items():
        if package in known:
            cause = f"{package} is listed as {' and '.join(entry.version for entry in entries)}, so it is not judged"
            fix = "give one environment at a time"
            findings.append(Finding("several-environments", "warning", cause, fix, paste.place(entries[-1].line)))
    is_understood = any(each.rule != "unknown-error" for each in findings) or bool(case.stack.pins or case.has_gpu)
    return Diagnosis(name, case, prescribe(findings, case), is_understood)


def examined_interpreter(project: Project, settings: Settings) -> Interpreter:
    python = find_python(settings.python, project.root)
    if python is None:
        raise InputError("no Python environment was found", "activate one, or name it with --python")
    return read_interpreter(python)


def diagnose_environment(
    project: Project, settings: Settings, profile: str | None, checks: Checks, progress: Progress
) -> Diagnosis:
    """Examine the named or active environment, and compare it with the project's lock."""
    interpreter, knowledge = examined_interpreter(project, settings), load_knowledge(settings)
    environment = Environment.read(interpreter, knowledge)
    installed, build = environment.packages, environment.torch
    target, findings = _hardware(settings, profile, interpreter, build)
    file, lock = _lock_for(project, checks.lock, target, findings)
    features = settings.feature or (tuple(lock.options.get("feature", ())) if lock else ())
    excluded = lock.options.get("exclude", ()) if lock else ()
    pins = {name: package.version for name, package in installed.items()}
    case = Case(
        knowledge,
        Stack(pins, build, target, features, excluded=names((*settings.exclude, *excluded))),
        vendor_torch=environment.is_vendor_torch,
        not_from_index=frozenset(name for name, one in installed.items() if one.direct or one.installer == "conda"),
        is_complete=True,
    )
    findings += case.findings()
    drift = list(inspection.drift(lock, file, installed)) if lock else []
    # A lock with overrides departs from published requirements on purpose.
    if drift or not (lock and lock.no_deps):
        findings += inspection.unmet_requirements(
            environment, {*case.stack.excluded, *stood_in_for(environment, knowledge)}
        )
    findings += [*drift, *file_findings(environment, knowledge), *inspection.upkeep(environment)]
    if build:
        findings += setting_findings(build, target, interpreter.prefix)
    if checks.read_code:
        findings += verify_environment(interpreter, knowledge, settings, progress)
    if checks.import_time_limit:
        lookups = Lookups(settings, progress, is_online=True)
        findings += import_findings(case, interpreter.executable, checks.import_time_limit, lookups)
    return Diagnosis(str(interpreter.prefix), case, prescribe(findings, case))


def _hardware(
    settings: Settings, profile: str | None, interpreter: Interpreter, build: Build | None
) -> tuple[Target, list[Finding]]:
    try:
        chosen = choose_target(settings, profile=profile)
    except HostError as error:
        return interpreter.target(), [Finding("gpu-broken", "error", error.message, error.hint)]
    findings = [finding for finding in chosen.findings if finding.rule != "no-gpu"]
    if build and build.family != "cpu" and not chosen.target.gpus:
        cause = f"torch {build} is a GPU build, and there is no GPU here to check it against"
        findings.append(Finding("no-gpu", "note", cause, "name the one that it will run on with --gpu"))
    return interpreter.target(chosen.target), findings


def _lock_for(project: Project, named: str | None, target: Target, findings: list[Finding]) -> tuple[str, Lock | None]:
    """Return the named lock, or the project's lock for this kind of machine."""
    if named:
        return named, project.lock_file(named).lock
    locks = {str(file.path): file.lock for file in project.locks if file.is_ours}
    suited = [
        file
        for file, lock in locks.items()
        if lock.target.platform.key == target.platform.key
        and lock.target.python_release[:2] == target.python_release[:2]
    ]
    if len(suited) > 1:
        suited = [file for file in suited if locks[file].target.vendor == target.vendor]
    if len(suited) == 1:
        return suited[0], locks[suited[0]]
    if locks:
        why = "several locks suit this machine" if suited else "no lock here is for this Python and platform"
        place = Place(next(iter(suited or locks)))
        findings.append(Finding("lock-drift", "note", f"not compared: {why}", "choose one with --lock", place))
    return "", None
