"""The test that `--test` asks for."""

from typing import NamedTuple

UNDER_TEST = "_ACCELRES_UNDER_TEST"
"""The variable that holds the scratch environment's folder while a test's command runs."""


class Trial(NamedTuple):
    """What the user asked to be run."""

    command: str | None
    imports: bool
    seconds: int
    """The time limit of one run."""
    runs: int
    """How many runs the search may make."""

    def __str__(self) -> str:
        return " and ".join(filter(None, ["the imports" * self.imports, self.command and f"`{self.command}`"]))
