"""What the output of a failed run says: where it stopped, and which names it missed."""

import re
from typing import Literal, NamedTuple

_TRACEBACK = "Traceback (most recent call last)"
_CAUSED = "The above exception was the direct cause"
# Python's form of a frame, and pytest's.
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)|^(\S+\.py):(\d+):', re.MULTILINE)
# A message may start on the line after its exception's name.
_ERROR = re.compile(
    r"^(?:E +|\[rank\d+\]: )?((?:[a-z_]\w*\.)*[A-Z]\w*(?:Error|Exception|NotFound|Warning)\b(?:: *\n+)?.*)", re.M
)
_NAMED_MODULE = re.compile(r"(?:from|module|module named) '([\w.]+)'|(?:site|dist)-packages[/\\]([\w/\\]+)")
_NAMED_DEFINITION = re.compile(
    r"'(\w+)' (?:object )?has no attribute|(\w+)(?:\.\w+)?\(\) (?:got|missing|takes)|abstract class (\w+)"
)
_LINES_SHOWN = 20

Movement = Literal["same", "earlier", "later", "other"]


class Position(NamedTuple):
    """One frame of a traceback."""

    file: str
    line: int

    @property
    def module(self) -> str | None:
        """None for a file that no package installed."""
        match = re.search(r"(?:site|dist)-packages/(.+?)(?:/__init__)?\.py$", self.file)
        return match[1].replace("/", ".") if match else None

    @property
    def is_the_users(self) -> bool:
        return not re.search(r"^<frozen|(?:site|dist)-packages/|/lib/python3[\w.]*/|/Lib/", self.file)


class RunFailure(NamedTuple):
    status: int | None
    """None if the run met its time limit."""
    output: str
    frames: tuple[Position, ...]
    """The outermost comes first."""
    errors: tuple[str, ...]
    """The exception's line, then those of its causes."""

    @classmethod
    def read(cls, status: int | None, output: str) -> "RunFailure":
        parts = output.split(_TRACEBACK)
        chain = [parts.pop()]
        while len(parts) > 1 and _CAUSED in parts[-1]:
            chain.append(parts.pop())
        found = (match for part in chain for match in _FRAME.finditer(part))
        frames = tuple(Position((each[1] or each[3]).replace("\\", "/"), int(each[2] or each[4])) for each in found)
        return cls(status, output, frames, tuple(line for part in chain for line in _ERROR.findall(part)[-1:]))

    @property
    def summary(self) -> str:
        """One line, without the paths of this machine."""
        if self.status is None:
            return "it did not finish in time"
        if not self.errors:
            return f"it was killed by signal {-self.status}" if self.status < 0 else f"it exited with {self.status}"
        line = re.sub(r" \((?:/|[A-Z]:\\)[^)]*\)", "", re.sub(r" *\n+", " ", self.errors[-1]))
        return re.sub(r"(?<![\w:/])(?:/|[A-Z]:\\)(?:[^\s/\\]+[/\\])+", "", line).strip()[:200]

    @property
    def last_call(self) -> tuple[Position, ...]:
        """The frames below the user's innermost. Those above it only called the user's code back."""
        start = max((i for i, frame in enumerate(self.frames, 1) if frame.is_the_users), default=0)
        return self.frames[start:]

    @property
    def tail(self) -> str:
        return "\n".join(self.output.rstrip().splitlines()[-_LINES_SHOWN:])

    @property
    def missing_module(self) -> str | None:
        return next(reversed(re.findall(r"No module named '?([\w.]+)", self._last_words)), None)

    @property
    def named_modules(self) -> list[str]:
        """The modules that the error is about. They are often in no frame."""
        found = _NAMED_MODULE.findall("\n".join(reversed(self.errors)))
        return [module or re.sub(r"[/\\]", ".", path) for module, path in found]

    @property
    def named_definition(self) -> str | None:
        """The class or function that was used in a way that it no longer allows."""
        match = _NAMED_DEFINITION.search("\n".join(reversed(self.errors)))
        return next(filter(None, match.groups())) if match else None

    @property
    def words(self) -> list[str]:
        """Those of the error's message, which may name a package."""
        message = self.output[self.output.rfind(self.errors[0]) :] if self.errors else self.tail
        return re.findall(r"[a-z][\w-]+", f"{' '.join(self.errors)} {message[:2000]}".lower())

    @property
    def is_the_users_own(self) -> bool:
        """Whether no version of any package can cure it."""
        is_slip = self.summary.startswith(("SyntaxError", "IndentationError", "TabError", "NameError"))
        is_not_run = self.status in (126, 127) or "can't open file" in self.output
        return (is_slip or is_not_run) and not any(frame.module for frame in self.frames)

    @property
    def identity(self) -> tuple[str, str | None]:
        """Equal for one break under different versions."""
        innermost = next((frame.module for frame in reversed(self.frames) if frame.module), None)
        return re.sub(r"0x[0-9a-f]+|\d+", "", self.summary), innermost and innermost.partition(".")[0]

    def movement_from(self, before: "RunFailure") -> Movement:
        """Only lines of the user's own files are compared, since those of a package shift between its releases."""
        for now, then in zip(self.frames, before.frames, strict=False):
            if now.module or now.file != then.file:
                break
            if now.line != then.line:
                return "later" if now.line > then.line else "earlier"
        return "same" if self.identity == before.identity else "other"

    @property
    def _last_words(self) -> str:
        """The error, and the one that was being handled when it was raised."""
        return _TRACEBACK.join(self.output.split(_TRACEBACK)[-2:]) if self.errors else self.tail
