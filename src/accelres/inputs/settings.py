"""The knowledge and the cache folder that the settings name."""

import json
from functools import cache
from pathlib import Path

from accelres.knowledge.database import Knowledge
from accelres.model.settings import Settings
from accelres.support.files import default_cache_dir
from accelres.support.text import read_text

PYPROJECT = "pyproject.toml"


def load_knowledge(settings: Settings) -> Knowledge:
    """Return the bundled knowledge with the user's rules. The same rules are loaded only once."""
    files = tuple((file, read_text(file)) for file in settings.rules)
    inline = json.dumps(dict(settings.inline_rules), default=str)
    return _knowledge(files, inline, settings.ignore_rule, settings.no_rules)


@cache
def _knowledge(files: tuple[tuple[str, str], ...], inline: str, ignore: tuple[str, ...], no_rules: bool) -> Knowledge:
    # Each file's text is part of the key, so that a program which edits its rules gets the new ones.
    table = json.loads(inline)
    return Knowledge.load(
        rule_files=[file for file, _ in files], inline=[table] if table else [], ignore=ignore, enabled=not no_rules
    )


def cache_dir(settings: Settings) -> Path:
    return Path(settings.cache_dir).expanduser() if settings.cache_dir else default_cache_dir()
