"""Progress drawn with rich."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import filesize
from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

from accelres.model.progress import Progress
from accelres.support.untrusted import one_line


class _Amount(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        if task.total is None:
            return Text()
        word: Callable[[int], str] = filesize.decimal if task.fields.get("in_bytes") else str
        return Text(f"{word(int(task.completed))} / {word(int(task.total))}")


class _Bar(bars.BarColumn):
    def __call__(self, task: bars.Task) -> RenderableType:
        return Text() if task.total is None else self.render(task)


class LiveProgress(Progress):
    def __init__(self) -> None:
        label = bars.TextColumn("{task.description}", markup=False)
        self._bars = bars.Progress(
            bars.SpinnerColumn(), label, _Bar(), _Amount(), console=Console(stderr=True), transient=True
        )
        self._status = self._bars.add_task("", total=None)

    def __enter__(self) -> LiveProgress:
        self._bars.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self._bars.stop()

    def status(self, text: str) -> None:
        self._bars.update(self._status, description=one_line(text))

    def say(self, text: str) -> None:
        self._bars.console.print(Text(one_line(text)))

    @contextmanager
    def task(self, label: str, total: int | None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        task = self._bars.add_task(one_line(label), total=total, in_bytes=in_bytes)
        try:
            yield lambda amount: self._bars.advance(task, amount)
        finally:
            self._bars.remove_task(task)
