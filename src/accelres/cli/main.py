"""Find the command, run it, and turn whatever goes wrong into a message and an exit code."""

import argparse
import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from functools import partial

from accelres import __version__
from accelres.cli import output
from accelres.cli.options import Parser, add_options
from accelres.model.errors import AccelresError, HostError

# A command's module is imported only when it runs. It has `configure(parser)` and `run(arguments)`,
# or `run_raw(words)` if the words belong to another program.
COMMANDS = {
    "add": "add requirements to the project, relock and sync",
    "remove": "take requirements out of the project, relock and sync",
    "sync": "lock if needed, and make .venv match the lock",
    "run": "run a command in the project's environment, installing what it lacks",
    "lock": "resolve the requirements for the hardware and write the lock",
    "detect": "show the target and the torch builds that fit it",
    "why": "explain a package's locked version and what holds it",
    "scan": "show the torch range that code needs",
    "install": "install exactly the lock, then guard torch",
    "download": "fetch a lock's files into a folder, for a machine with no network",
    "pip": "run pip with torch protected",
    "uv": "run uv pip with torch protected",
    "guard": "make plain pip and uv refuse to replace torch",
    "check": "validate requirements and locks, offline",
    "doctor": "audit an environment, a freeze, a traceback or an install log",
    "verify": "read the locked wheels and show whether they import together",
    "audit": "report the known vulnerabilities of a lock or an environment, and fix what can move",
    "export": "write a lock as plain requirements or a bill of materials, or into pyproject.toml for uv",
    "cache": "find, measure or empty the cache",
    "db": "inspect the knowledge",
}
INTERRUPTED = 130
BROKEN_PIPE = 141


def main() -> int:
    # A command is short and allocates millions of small objects, nearly none in cycles.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _fit_address_space()
    _replace_closed_streams()
    if sys.platform == "win32":
        import colorama

        colorama.just_fix_windows_console()  # The old console prints colour codes unless it is told to obey them.
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        # A second Ctrl-C came while the first was being reported.
        os._exit(INTERRUPTED)
    threading = sys.modules.get("threading")
    if code == INTERRUPTED or (threading and threading.active_count() > 1):
        # Prefetches may still be inside OpenSSL, which an orderly exit would free under them. And another Ctrl-C
        # during an orderly exit would print a traceback.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
    return code


def _replace_closed_streams() -> None:
    """Reopen closed standard streams on the null device, or the next file that is opened would take their number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode, encoding="utf-8")  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _fit_address_space() -> None:
    with contextlib.suppress(ImportError, MemoryError):
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            from accelres.support.memory import shrink_threads

            shrink_threads()


def run(arguments: Sequence[str]) -> int:
    words = list(arguments)
    try:
        code = _dispatch(words)
        sys.stdout.flush()
        return code
    except AccelresError as error:
        return output.failure(error, as_json=_wants_json(words))
    except KeyboardInterrupt:
        output.note("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get("ACCELRES_DEBUG"):
            raise
        return output.failure(_unexpected(error), as_json=_wants_json(words))


def _dispatch(words: list[str]) -> int:
    if not words or words[0] not in COMMANDS:
        return _overview(words)
    name, *rest = words
    command = importlib.import_module(f"accelres.cli.{name}")
    if hasattr(command, "run_raw"):
        return int(command.run_raw(rest))
    parser = parser_of(name)
    parser.set_defaults(command_line=words)
    # The words after a program's name are that program's, so `run` cannot take options from among them.
    return int(command.run(parser.parse_args(rest) if name == "run" else parser.parse_intermixed_args(rest)))


def parser_of(name: str) -> Parser:
    """Build a command's parser from its own arguments and the table of options."""
    # With a width given, argparse does not import shutil and its compression modules to measure the terminal.
    layout = partial(argparse.HelpFormatter, max_help_position=32, width=110)
    parser = Parser(f"accelres {name}", None, COMMANDS[name], formatter_class=layout, allow_abbrev=False)
    importlib.import_module(f"accelres.cli.{name}").configure(parser)
    add_options(parser, name)
    return parser


def _overview(words: list[str]) -> int:
    from accelres.knowledge.tables import bundled_tables  # `run` has no use for it.

    parser = Parser(
        prog="accelres", description="Lock a PyTorch stack for the hardware it will run on, and keep it that way."
    )
    version = f"accelres {__version__} (knowledge of {bundled_tables().date})"
    parser.add_argument("-V", "--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    return 2


def _wants_json(words: list[str]) -> bool:
    return "--format=json" in words or ("--format", "json") in zip(words, words[1:], strict=False)  # noqa: RUF007


def _unexpected(error: Exception) -> AccelresError:
    from accelres.support.memory import out_of_memory

    if shortage := out_of_memory(error):
        return shortage
    if isinstance(error, OSError):
        return HostError(str(error), "check the path, its permissions and free space")
    hint = "this is a bug in accelres; run again with ACCELRES_DEBUG=1 and report the traceback"
    return AccelresError(f"internal fault: {type(error).__name__}: {error}", hint)
