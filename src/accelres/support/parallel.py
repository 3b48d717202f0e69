"""Run work in threads. The caller waits in short spells, since on Windows Ctrl-C cannot end a wait for a thread."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

_SPELL_SECONDS = 0.2


def result_of(future: Future[T]) -> T:
    while not future.done():
        wait([future], _SPELL_SECONDS)
    return future.result()


def in_threads(
    work: Callable[[S], T], items: Iterable[S], workers: int, advance: Callable[[int], None] = lambda count: None
) -> list[T]:
    """Return the results in the order of the items. Ctrl-C or a failure does not wait for the work in flight."""
    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(work, item) for item in items]
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, _SPELL_SECONDS, FIRST_COMPLETED)
            for future in sorted(done, key=futures.index):
                future.result()
                advance(1)
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]
