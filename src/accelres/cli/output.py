"""Print results on stdout and everything else on stderr, never reading text as markup."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TextIO

from accelres.model.errors import AccelresError
from accelres.model.finding import Finding
from accelres.model.progress import Progress
from accelres.support.untrusted import printable, without_credentials

JSON_VERSION = 1
_REPORT_SECONDS = 2
_PLAIN_TREES = str.maketrans("└├│─", "`||-")
_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "hint": "36", "bold": "1", "good": "32"}
_verbosity = 0


@contextmanager
def verbosity(level: int) -> Iterator[None]:
    """During the block, say less than usual if the level is negative, and more if it is positive."""
    global _verbosity
    before, _verbosity = _verbosity, level
    try:
        with _logged() if is_verbose() else nullcontext():
            yield
    finally:
        _verbosity = before


def is_quiet() -> bool:
    return _verbosity < 0


def is_verbose() -> bool:
    return _verbosity > 0


@contextmanager
def _logged() -> Iterator[None]:
    """Print what the lower layers log."""
    import logging

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            detail(record.getMessage())

    logger, printer = logging.getLogger("accelres"), Printer()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(printer)
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(logging.NOTSET)


def styled(text: str, style: str, stream: TextIO) -> str:
    """Make the text safe to print, and colour it on a terminal. `style` is a severity, `hint`, `bold` or `good`."""
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m" if coloured else printable(text)


def result(text: str = "") -> None:
    _write(printable(text), sys.stdout)


def result_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Print labelled lines with their values aligned."""
    rows = list(rows)
    width = max((len(label) for label, _ in rows), default=0) + 2
    for label, value in rows:
        text = _laid_out(value, sys.stdout, width + 2, width + 2)
        _write(f"  {styled(label.ljust(width), 'bold', sys.stdout)}{text}", sys.stdout)


def result_json(document: dict[str, object]) -> None:
    text = json.dumps({"version": JSON_VERSION, **document}, indent=2)
    _write(without_credentials(text), sys.stdout)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def note(text: str) -> None:
    _write(printable(text), sys.stderr)


def remark(text: str) -> None:
    """Print something that is good to know, unless the user asked for quiet."""
    if not is_quiet():
        note(text)


def detail(text: str) -> None:
    """Print something that only -v asks for."""
    if is_verbose():
        note(f"debug: {text}")


def findings(found: Iterable[Finding], *, as_result: bool = False) -> None:
    """Print each finding as `file:line: severity rule cause` and its fix, on stdout if they are the result."""
    stream = sys.stdout if as_result else sys.stderr
    for finding in found:
        if finding.severity == "note" and is_quiet():
            continue
        place = f"{printable(str(finding.place))}: " if finding.place else ""
        head = f"{styled(finding.severity, finding.severity, stream)} {styled(finding.rule, 'bold', stream)}"
        taken = len(f"{place}{finding.severity} {finding.rule} ")
        _write(f"{place}{head} {_laid_out(finding.cause, stream, taken, 2)}", stream)
        if finding.fix:
            _write(f"  {styled('fix:', 'hint', stream)} {_indented(finding.fix)}", stream)


def failure(error: AccelresError, *, as_json: bool = False) -> int:
    _write(f"{styled('error:', 'error', sys.stderr)} {_indented(str(error))}", sys.stderr)
    for hint in (error.hint or "").splitlines():
        _write(f"{styled('hint:', 'hint', sys.stderr)} {printable(hint)}", sys.stderr)
    if as_json:
        place = str(error.place) if error.place else None
        described = {"code": error.exit_code, "message": error.message, "place": place, "hint": error.hint}
        result_json({"error": described})
    return error.exit_code


class PlainProgress(Progress):
    _next_report = 0.0

    def report(self, text: str) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            remark(text)

    def say(self, text: str) -> None:
        remark(text)

    def status(self, text: str) -> None:
        detail(text)

    @contextmanager
    def task(self, label: str, total: int | None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        detail(label)
        yield lambda amount: None


@contextmanager
def progress() -> Iterator[Progress]:
    """Show live progress on a terminal, and only messages in a pipe. Print results after the block."""
    if _verbosity or not sys.stderr.isatty():
        yield PlainProgress()
        return
    from accelres.cli.live import LiveProgress

    with LiveProgress() as live:
        yield live


def _laid_out(text: str, stream: TextIO, taken: int, indent: int) -> str:
    """Indent text that starts `taken` columns in. A terminal gets it wrapped between words, and a pipe whole lines."""
    lines = printable(text).split("\n")
    if stream.isatty():
        import shutil
        import textwrap

        wrapper = textwrap.TextWrapper(
            shutil.get_terminal_size().columns,
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for number, line in enumerate(lines):
            wrapper.initial_indent = " " * (indent if number else taken)
            lines[number] = wrapper.fill(line).removeprefix(wrapper.initial_indent)
    return ("\n" + " " * indent).join(lines)


def _indented(text: str) -> str:
    return printable(text).replace("\n", "\n  ")


def _write(line: str, stream: TextIO) -> None:
    if stream is sys.stderr:
        sys.stdout.flush()  # Keeps the order where both go to one pipe.
    encoding = stream.encoding or "utf-8"
    if not "└".encode(encoding, "ignore"):
        line = line.translate(_PLAIN_TREES)
    print(line.encode(encoding, "replace").decode(encoding), file=stream)
