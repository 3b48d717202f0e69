"""How an option is described. `model/settings.py` declares each option once in these terms."""

from enum import Flag, auto
from typing import Literal, NamedTuple


class Trait(Flag):
    """The properties by which options are treated alike."""

    NONE = 0
    PATH = auto()
    """The value is a path, relative to the file that states it."""
    NAME_OR_PATH = auto()
    """The value is a path if there is such a file, and otherwise a name."""
    RECORDED = auto()
    """A lock records the value, and later commands on that lock use it again."""
    TARGET = auto()
    """The value describes the machine that a lock is for."""
    HARDWARE = auto()
    """The value describes that machine's GPU or driver."""
    OLDEST = auto()
    """The value is a version that may be given once for each kind of machine, and the oldest counts."""
    ADDRESS = auto()
    """The value grants access to a place that packages come from. A lock never records it from a variable."""
    FETCH = auto()
    """The value says how this machine does the work, and not what ends up locked or installed."""
    RELOCKS = auto()
    """The value asks for a solve, even if the lock is current."""
    REINSTALLS = auto()
    """The value asks for an install, even if nothing has changed since the last one."""
    ADDITIVE = auto()
    """A profile's list is added to the project's, instead of replacing it."""
    FILES = auto()
    """The value is about a project's files, so the Python API does not take it."""
    CONSENT = auto()
    """The value lets something happen that is otherwise refused. It counts only from a flag or a variable."""
    PROGRAM = auto()
    """The value may name a program to run, which a project's files may not do."""
    WRITTEN = auto()
    """The value is a path that is written to, so a project's files may name only one inside the project."""
    FLAG_ONLY = auto()
    """The value comes only from the command line, never from a variable or a file."""


class Option(NamedTuple):
    """One option: `--torch-backend` on the command line, `ACCELRES_TORCH_BACKEND`, or `torch-backend` in a table."""

    section: str
    metavar: str
    """The placeholder for the value in the help. A switch has none."""
    help: str
    commands: str
    """The commands that take the flag, separated by spaces. `pip` stands for both wrappers."""
    traits: Trait = Trait.NONE
    aliases: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    opposite: str = ""
    """The option that this one cancels when a lower layer has set it."""

    @property
    def shapes_lock(self) -> bool:
        return bool(self.traits & (Trait.RECORDED | Trait.TARGET)) and not self.traits & Trait.FETCH


Origin = Literal["lock", "project", "profile", "variable", "flag"]
"""The layer that a setting came from. A later one outranks an earlier one."""


def key_of(name: str) -> str:
    """Return an option's spelling in tables and locks, such as `torch-backend`."""
    return name.replace("_", "-")


def flag_of(name: str) -> str:
    return f"--{key_of(name)}"


def variable_of(name: str) -> str:
    return f"ACCELRES_{name.upper()}"
