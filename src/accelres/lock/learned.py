"""What reading and `--test` learned: which rules a relock inherits, and the notes that tell of new ones."""

import json
import re
from collections.abc import Sequence

from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule, Lock
from accelres.support.versions import matches

READ = "read"
"""The method of a rule that a lock learned unasked. Such a rule never causes a conflict."""
_EVIDENCE = {"verify": "read from the wheels by accelres lock --verify", "test": "run by accelres lock --test"}
_SIGNS = {"<=": "le", ">=": "ge", "==": "eq", "!=": "ne", "<": "lt", ">": "gt"}


def learned_findings(rules: Sequence[LearnedRule]) -> list[Finding]:
    """Return a note for each rule. If the user asked for the search, the notes' fixes together make a rules file."""
    return [
        Finding("verify-learned", "note", f"{rule}: {rule.reason}")
        if rule.method == READ
        else Finding(f"{rule.method}-learned", "note", f"{rule}: {rule.reason}", _advice(rule))
        for rule in dict.fromkeys(rules)
    ]


def finder_of(rule: LearnedRule) -> str:
    return "reading the wheels" if rule.method == READ else f"`lock --{rule.method}`"


def binding(rules: Sequence[LearnedRule], *, with_additions: bool) -> list[LearnedRule]:
    """Return the rules that a relock solves under. A bound that was read is left out: the kept pins do its work."""
    return [rule for rule in rules if rule.method != READ or (rule.adds and with_additions)]


def lasting(lock: Lock, old: Lock | None) -> tuple[LearnedRule, ...]:
    """Return the rules that the lock is to record, with those of the `old` one that still explain a pin."""
    pins, earlier = lock.pins, old.learned if old else ()

    def is_unmoved(rule: LearnedRule) -> bool:
        names = filter(None, (rule.package, rule.provider))
        return old is not None and all(name in pins and pins[name] == old.pins.get(name) for name in names)

    def is_current(rule: LearnedRule) -> bool:
        applies = rule.provider in pins and (not rule.package or matches(rule.versions, pins.get(rule.package, "")))
        if rule.method == READ and not rule.adds:
            return rule in lock.learned or is_unmoved(rule)
        return rule in lock.learned and (applies or rule.method == "verify")

    return tuple(filter(is_current, dict.fromkeys((*earlier, *lock.learned))))


def _advice(rule: LearnedRule) -> str:
    if rule.adds and not rule.package:
        return f"add {rule.provider}{rule.needs} to the requirements, since the project's own code imports it"
    return f"to apply it in other projects, put this in a rules file (under `format = 1`):\n{as_toml(rule)}"


def as_toml(rule: LearnedRule) -> str:
    """Writes a rule as an entry of a rules file. Its id holds both ranges, so that no two rules share one."""
    stated = f"{rule.package}{rule.versions} {'adds' * rule.adds} {rule.provider}{rule.needs}"
    words = re.sub("|".join(_SIGNS), lambda sign: f" {_SIGNS[sign[0]]} ", stated)
    fields = {
        "id": json.dumps(re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")),
        "when": f'{{ {rule.package} = "{rule.versions}" }}' if rule.package not in ("", rule.provider) else None,
        "package": json.dumps(rule.provider),
        "needs": json.dumps(rule.needs) if rule.needs else None,
        "reason": json.dumps(rule.reason, ensure_ascii=False),
        "evidence": json.dumps(_EVIDENCE[rule.method], ensure_ascii=False),
    }
    lines = (f"{key} = {value}" for key, value in fields.items() if value)
    return "\n".join(["[[addition]]" if rule.adds else "[[bound]]", *lines])
