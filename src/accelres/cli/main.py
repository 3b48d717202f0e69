"""Find the command, run it, and turn whatever goes wrong into a message and an exit code."""

import argparse
import atexit
import contextlib
import gc
import importlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from accelres import __version__
from accelres.cli import output
from accelres.cli.options import Parser, add_common, add_options
from accelres.model.errors import AccelresError, HostError, InputError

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
    "tree": "show what needs what in the lock, and what is outdated",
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
    "export": "write the locks as requirements, one pylock.toml or a bill of materials, or for uv",
    "cache": "find, measure or empty the cache",
    "db": "inspect the knowledge",
    "completion": "print a script that completes commands and options in bash, zsh or fish",
}
INTERRUPTED = 130
BROKEN_PIPE = 141
# With a width given, argparse does not import shutil and its compression modules to measure the terminal.
_LAYOUT = partial(argparse.HelpFormatter, max_help_position=32, width=110)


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
    position = _command_position(words)
    if position == len(words) or words[position] not in COMMANDS:
        return _overview(words)
    before, name, rest = words[:position], words[position], words[position + 1 :]
    command = importlib.import_module(f"accelres.cli.{name}")
    if hasattr(command, "run_raw"):
        with _as_asked(_top_parser().parse_args(before)):
            return int(command.run_raw(rest))
    parser = parser_of(name)
    parser.set_defaults(command_line=words, whole_parser=whole_parser)
    # The words after a program's name are that program's, so `run` cannot take options from among them.
    arguments = (parser.parse_args if name == "run" else parser.parse_intermixed_args)([*before, *rest])
    with _as_asked(arguments):
        return int(command.run(arguments))


def _command_position(words: list[str]) -> int:
    """Return the place of the first word that is none of the flags which every command takes."""
    position = 0
    while position < len(words) and re.fullmatch(r"-[qv]+|--quiet|--verbose|--directory(=.*)?", words[position]):
        position += 2 if words[position] == "--directory" else 1
    return min(position, len(words))


@contextlib.contextmanager
def _as_asked(arguments: argparse.Namespace) -> Iterator[None]:
    """Obey -q, -v and --directory during the block. A program that calls `accelres.main` gets its own folder back."""
    with contextlib.ExitStack() as stack:
        if arguments.directory is not None:
            stack.callback(os.chdir, Path.cwd())
            try:
                os.chdir(Path(arguments.directory).expanduser())
            except OSError as error:
                raise InputError(f"cannot enter {arguments.directory}: {error.strerror}", "check --directory") from None
        stack.enter_context(output.verbosity(arguments.verbose - arguments.quiet))
        output.detail(f"accelres {__version__}, on {sys.executable}")
        yield


def parser_of(name: str) -> Parser:
    """Build a command's parser from its own arguments and the table of options."""
    parser = Parser(f"accelres {name}", None, COMMANDS[name], formatter_class=_LAYOUT, allow_abbrev=False)
    _configure(parser, name)
    return parser


def whole_parser() -> Parser:
    """Build one parser of all commands. It loads every one of them, so it serves only to describe them."""
    parser = _top_parser()
    for name, command in _add_commands(parser).items():
        _configure(command, name)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> None:
    command = importlib.import_module(f"accelres.cli.{name}")
    if hasattr(command, "run_raw"):
        parser.add_argument("words", nargs=argparse.REMAINDER, help=f"the arguments of {name}")
        return
    command.configure(parser)
    add_options(parser, name)
    add_common(parser)


def _top_parser() -> Parser:
    description = "Lock a PyTorch stack for the hardware it will run on, and keep it that way."
    parser = Parser("accelres", None, description, formatter_class=_LAYOUT)
    add_common(parser)
    return parser


def _add_commands(parser: Parser) -> dict[str, Parser]:
    from accelres.knowledge.tables import bundled_tables  # `run` has no use for it.

    version = f"accelres {__version__} (knowledge of {bundled_tables().date})"
    parser.add_argument("-V", "--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    return {name: commands.add_parser(name, help=summary) for name, summary in COMMANDS.items()}


def _overview(words: list[str]) -> int:
    parser = _top_parser()
    _add_commands(parser)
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
