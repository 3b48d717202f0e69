"""Hatchling runs this when it builds a wheel. It compiles index_data/rules/*.toml into the wheel's rules.json."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RulesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        sys.path.insert(0, str(Path(self.root, "src")))
        from accelres.knowledge.database import compile_rules

        path = Path(self.root, "build", "rules.json")
        compile_rules(path)
        build_data["force_include"][str(path)] = "accelres/index_data/rules.json"
