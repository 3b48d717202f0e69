"""Read Python tracebacks as CPython, pytest, IPython and rich print them, and as launchers and logs wrap them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from accelres.support.text import without_colour

_PREFIXES = (
    r"\[(?:rank|default) ?\d+\]:",  # torchrun
    r"\([^()\n]{0,100}\bpid=\d+[^()\n]{0,100}\)",  # Ray, vllm
    r"\[\d+,\d+\]<std(?:out|err)>:",  # mpirun
    r"\d{1,5}:(?= )",  # srun --label
    r"#\d+ \d+\.\d+",  # docker build
    r"\d{4}-\d\d-\d\dT[\d:.]+Z",  # CI
    r"(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:]+ \[?[\w./]+:\d+\]",  # vllm
    r"E(?=   )",  # pytest
    r">(?= )",  # a quotation
    r"\|(?= )",  # rich's box, or an exception group
)
_PREFIX = re.compile(rf"(?:[ \t]*(?:{'|'.join(_PREFIXES)})){{0,6}}[ \t]*")
_RAY_REPEATS = re.compile(r"\[repeated \d+x across cluster\].*")

_HEADER = "Traceback (most recent call"
_CAUSED = "The above exception was the direct cause"
_HANDLING = "During handling of the above exception"
_FRAME_FORMS = (
    re.compile(r'File "([^"]+)", line (\d{1,9})'),  # CPython
    # pytest, rich and IPython. A warning starts with the same `path:line`, but it is not a frame.
    re.compile(r'^(?:File )?((?:[A-Z]:)?[^\s:"]+\.py)(?::(\d{1,9})\b(?!: \w*Warning: )| in )'),
    re.compile(r"^((?:Cell|Input) In ?\[[\d ]+\]|<ipython-input-[\w-]+>)(?:, line (\d{1,9}))?"),  # a notebook cell
)
# The message may start on the line after the exception's name.
_ERROR = re.compile(r"(?m)^(?:[a-z_]\w*\.)*(?:[A-Z]\w*(?:Error|Exception|NotFound|Warning)|Exception)(?::\n*.*|$)")
# torchrun and vllm raise these after a worker has printed the real error.
_WORKER_FAILED = re.compile(r"\.ChildFailedError\b|See root cause above")
_PYTEST_WARNINGS = re.compile(r"(?m)^=+ warnings summary")
_INSTALLED = re.compile(r"(.*\b(?:site|dist)-packages)/((\w+).*)")
_STANDARD = re.compile(r"^<frozen |/lib(?:64)?/python3[\w.]*/|/Lib/")


class StackFrame(NamedTuple):
    """One frame of a traceback. For the user's own code, `folder`, `file`, `top` and `module` are empty."""

    path: str
    line: int = 0
    text: str = ""
    """The line that names the frame, and the source that is printed under it."""

    @classmethod
    def at(cls, path: str, line: int = 0, text: str = "") -> StackFrame:
        """Make a frame from a path as any system prints it."""
        return cls(re.sub(r"\\+", "/", path), line, text)

    @property
    def folder(self) -> str:
        """The site-packages folder that holds the file."""
        return self._installed_part(1)

    @property
    def file(self) -> str:
        """The file's path within site-packages."""
        return self._installed_part(2)

    @property
    def top(self) -> str:
        """The top-level module that the file belongs to."""
        return self._installed_part(3)

    @property
    def module(self) -> str:
        return re.sub(r"(?:/__init__)?\.\w+$", "", self.file).replace("/", ".")

    @property
    def is_standard(self) -> bool:
        return not self.top and _STANDARD.search(self.path) is not None

    @property
    def is_the_users(self) -> bool:
        return not (self.top or self.is_standard)

    def _installed_part(self, group: int) -> str:
        installed = _INSTALLED.match(self.path)
        return installed[group] if installed else ""


class ErrorChain(NamedTuple):
    """The error that ended a program, together with its direct causes."""

    errors: tuple[str, ...]
    """The line of the last exception, followed by those of its causes."""
    frames: tuple[StackFrame, ...]
    """The frames of all those exceptions, outermost first, without the standard library's."""
    text: str
    """The last traceback and the one before it, which may show the error that was being handled."""


def plain_lines(text: str) -> list[str]:
    """Split a log into lines without colour, prefixes or indentation. No line is dropped, so the numbers stay."""
    plain = _RAY_REPEATS.sub("", without_colour(text)).replace("\u2502", "|")
    return [_PREFIX.sub("", line, count=1).rstrip(" \t\r|") for line in plain.split("\n")]


def has_frames(text: str) -> bool:
    return any(map(_match_frame, plain_lines(text)))


def last_frames(lines: Sequence[str]) -> list[StackFrame]:
    """Return the frames of the traceback that these plain lines end in, outermost first."""
    start = max((number for number, line in enumerate(lines, 1) if _HEADER in line or _ERROR.match(line)), default=0)
    return _frames(lines[start:])


def last_error(lines: Sequence[str]) -> ErrorChain:
    """Read the error that these plain lines end with. A launcher's error gives way to that of its worker."""
    tracebacks = _split(lines)
    ends = [number for number, each in enumerate(tracebacks, 1) if _is_a_real_error(each)]
    if ends and _WORKER_FAILED.search("\n".join(tracebacks[-1])):
        del tracebacks[ends[-1] :]
    texts = ["\n".join(each) for each in tracebacks]
    first = max(number for number, text in enumerate(texts) if not text.startswith(_CAUSED))
    chain = [_PYTEST_WARNINGS.split(text)[0] for text in reversed(texts[first:])]
    return ErrorChain(
        errors=tuple(error for text in chain for error in _ERROR.findall(text)[-1:]),
        frames=tuple(frame for text in chain for frame in _frames(text.split("\n"))),
        text="\n".join(texts[-2:]),
    )


def _split(lines: Sequence[str]) -> list[list[str]]:
    """Split the lines where each traceback starts. A chained one starts at the sentence that links it to the last."""
    tracebacks: list[list[str]] = [[]]
    follows_link = False
    for line in lines:
        is_link = line.startswith((_CAUSED, _HANDLING))
        if is_link or (_HEADER in line and not follows_link):
            tracebacks.append([])
        tracebacks[-1].append(line)
        follows_link = is_link or (follows_link and not line)
    return tracebacks


def _is_a_real_error(traceback: Sequence[str]) -> bool:
    text = "\n".join(traceback)
    return _ERROR.search(text) is not None and not _WORKER_FAILED.search(text)


def _match_frame(line: str) -> re.Match[str] | None:
    return next(filter(None, (form.search(line) for form in _FRAME_FORMS)), None)


def _frames(lines: Sequence[str]) -> list[StackFrame]:
    """Return the frames outside the standard library, which is neither the user's code nor a package's."""
    frames, end = [], len(lines)
    for start in reversed(range(end)):
        if match := _match_frame(lines[start]):
            frames.append(StackFrame.at(match[1], int(match[2] or 0), "\n".join(lines[start:end])))
            end = start
    return [frame for frame in reversed(frames) if not frame.is_standard]
