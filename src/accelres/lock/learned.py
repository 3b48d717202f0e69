"""What `--verify` and `--test` learned, as notes whose fixes together make a rules file."""

import json
import re
from collections.abc import Sequence

from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule

_EVIDENCE = {"verify": "read from the wheels by accelres lock --verify", "test": "run by accelres lock --test"}
_SIGNS = {"<=": "le", ">=": "ge", "==": "eq", "!=": "ne", "<": "lt", ">": "gt"}


def learned_findings(rules: Sequence[LearnedRule]) -> list[Finding]:
    return [
        Finding(f"{rule.method}-learned", "note", f"{rule}: {rule.reason}", _advice(rule))
        for rule in dict.fromkeys(rules)
    ]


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
