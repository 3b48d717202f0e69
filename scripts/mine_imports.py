"""Run `lock --test-imports` on each package of import_packages.toml, and write what it learns as generated rules.

    python scripts/mine_imports.py WORK

Each package is locked alone and beside each older torch. WORK keeps every outcome, so a second run does only what is
missing; start from an empty one to refresh the rules. This installs and runs downloaded code, and needs about 30 GB.
"""

import argparse
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import Any

import tomlkit
from packaging.version import Version

from accelres.index.client import IndexConfig, PackageIndex
from accelres.lock.job import Job, jobs_of
from accelres.lock.pipeline import solve_jobs
from accelres.model.errors import AccelresError
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import SILENT
from accelres.model.target import Platform, Target
from accelres.model.trial import Trial
from accelres.project.project import Project
from accelres.trial.command import Verdict, run_trial_in
from accelres.trial.scratch import Scratch, scratch_environment

LIST = Path(__file__).resolve().with_name("import_packages.toml")
RULES = Path(__file__).resolve().parents[1] / "index_data" / "rules" / "generated-imports.toml"
ALONE = "alone"
TORCHES = ("alone", "2.5.1", "2.1.2")
"""From the newest, so that a break which they share is tied to the newest torch that has it."""
FLAGS = {"gpu": ("a100",), "driver": "580.95.05", "torch_backend": "pypi", "no_hashes": True}
NEWEST_UNREAD = {"cooldown": 0, "no_verify": True}
"""A break that the cooldown or the reading of wheels avoids should become a rule all the same."""
TRIAL = Trial(None, imports=True, seconds=600, runs=24)
Outcome = dict[str, Any]


class Tester:
    """It keeps one scratch environment, so that torch is installed and compiled to bytecode once."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._scratch: Scratch | None = None

    def __call__(self, job: Job, first: Lock) -> Verdict:
        self._scratch = self._scratch or self._stack.enter_context(scratch_environment(first, job.settings, SILENT))
        return run_trial_in(self._scratch, TRIAL, SILENT, job, first)


def try_package(package: str, also: str, torch: str, tester: Tester) -> Outcome:
    outcome: Outcome = {"package": package, "torch": torch, "day": date.today().isoformat(), "lessons": []}
    Path("requirements.in").write_text(package if torch == ALONE else f"torch=={torch}\n{package}")
    Path("also.py").write_text(also)
    try:
        (job,) = jobs_of(Project.load({**FLAGS, **NEWEST_UNREAD, "scan": ("also.py",)}))
        (first,) = solve_jobs([job], SILENT)
        result = tester(job, first.lock)
    except AccelresError as error:
        return outcome | {"error": str(error)}
    is_confirmed = not any(finding.rule == "test-budget" for finding in result.findings)
    lessons = [rule._asdict() for rule in result.lock.learned if is_confirmed]
    capped = (each["provider"] for each in lessons if each["needs"].startswith("<="))
    following = {name: next_release(name, result.lock.pins[name]) for name in capped}
    return outcome | {"lessons": lessons, "before": first.lock.pins, "after": result.lock.pins, "next": following}


def next_release(name: str, version: str) -> str | None:
    """Return the final release that follows a version. The search ends beside it, so it is the first that fails."""
    with PackageIndex(IndexConfig.default(), Target("3.12", Platform.parse("linux"))) as index:
        releases = {Version(file.version) for file in index.all_files(name)}
    later = [each for each in releases if each > Version(Version(version).public) and not each.is_prerelease]
    return str(min(later)) if later else None


def rules_of(outcome: Outcome) -> Iterator[tuple[str, dict[str, Any]]]:
    """The kind and the keys of a rule for each lesson."""
    package, torch = outcome["package"], outcome["torch"]
    for lesson in (LearnedRule(**each) for each in outcome["lessons"]):
        before, after, provider = outcome["before"], outcome["after"], lesson.provider
        when = {lesson.package: lesson.versions} if lesson.package not in ("", provider) else {}
        if lesson.adds:
            # Beside an older torch the release is an older one, and the newest did without the addition.
            operator = ">=" if torch == ALONE else "=="
            when = {name: f"{operator}{Version(after[name]).public}" for name in when or [package]}
        elif torch != ALONE and provider != "torch":
            when["torch"] = f"<={torch}"
        elif not when and provider != package:
            when = {package: f"{lesson.needs[:2]}{after[package]}"}
        if when and package not in (*when, provider):
            # The break may lie in a part of the caller that only this package uses.
            when[package] = f"{lesson.needs[:2]}{after[package]}"
        if not when:
            continue  # The newest release is broken by itself, and its next one will probably mend that.
        setting = ALONE if torch == ALONE else f"beside torch {torch}"
        cure = f"{provider} {after[provider]}"
        evidence = [f"ran: the imports of {package} {setting} fail twice, and pass with {cure} ({outcome['day']})"]
        evidence.append("inferred: that the releases beyond those that were run behave as they do")
        # What a lesson's reason says after these words is about one run, and not about the packages.
        reason = re.split(r", and \S+ is known to |\. Did you mean", lesson.reason)[0]
        context = " ".join(f"{name}=={after[name]}" for name in when)
        # A patch of the release that passed may come later, and must not be shut out.
        first_failing = outcome.get("next", {}).get(provider)
        keys = {
            "id": re.sub(r"[^a-z0-9]+", "-", f"imports {context} {provider}"),
            "when": when,
            "package": provider,
            "needs": f"<{first_failing}" if first_failing else lesson.needs,
            "reason": reason,
            "evidence": evidence,
            "trips": context if lesson.adds else f"{context} {provider}=={before[provider]}",
            "passes": f"{context} {provider}=={after[provider]}",
        }
        if provider == package and when.keys() == {"torch"}:
            # The package outran torch. Said the other way round, the rule would concern every user of that torch.
            keys |= {"when": {package: f">{after[package]}"}, "package": "torch", "needs": f">{torch}"}
        yield "addition" if lesson.adds else "bound", {key: value for key, value in keys.items() if value}


def write_rules(outcomes: list[Outcome]) -> None:
    rules = {keys["id"]: (kind, keys) for outcome in outcomes for kind, keys in rules_of(outcome)}
    parts = ["# Generated by scripts/mine_imports.py. Do not edit.\nformat = 1\n"]
    for kind, keys in rules.values():
        when = tomlkit.inline_table()
        when.update(keys["when"])
        parts.append(f"[[{kind}]]\n{tomlkit.dumps(keys | {'when': when})}")
    RULES.write_text("\n".join(parts), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="the folder that keeps the outcomes")
    work = parser.parse_args().work.absolute()
    (work / "project").mkdir(parents=True, exist_ok=True)
    os.chdir(work / "project")
    listed = tomlkit.parse(LIST.read_text(encoding="utf-8")).unwrap()
    files = {(torch, name): work / f"{name}-{torch}.json" for torch in TORCHES for name in listed["packages"]}
    outcomes = [json.loads(file.read_text()) for file in files.values() if file.exists()]
    write_rules(outcomes)
    with ExitStack() as stack:
        tester = Tester(stack)
        for (torch, package), file in files.items():
            if file.exists():
                continue
            outcome = try_package(package, listed["also"].get(package, ""), torch, tester)
            file.write_text(json.dumps(outcome, indent=1))
            outcomes.append(outcome)
            if outcome["lessons"]:
                write_rules(outcomes)  # The later packages are locked under these rules.
            said = "; ".join(str(LearnedRule(**each)) for each in outcome["lessons"]) or outcome.get("error", "passes")
            print(f"{package}, {torch}: {said.splitlines()[0]}", flush=True)
    cured, failed = (sum(bool(outcome.get(key)) for outcome in outcomes) for key in ("lessons", "error"))
    print(f"{len(outcomes)} locks: {len(outcomes) - cured - failed} passed, {cured} were cured, {failed} were not")


if __name__ == "__main__":
    main()
