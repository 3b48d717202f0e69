"""Download torch and its libraries into uv's cache while the lock is still being finished."""

import os
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from accelres.environment.choosing import named_python
from accelres.environment.venv import base_python
from accelres.inputs.settings import load_knowledge
from accelres.install.artifacts import Fetcher
from accelres.install.command import named_mirrors, open_locked_index, this_machine
from accelres.install.installer import Installer, InstallOptions
from accelres.install.machine import check_machine
from accelres.install.staging import Staging
from accelres.install.tally import Tally
from accelres.install.vetting import vet
from accelres.knowledge.vocabulary import comes_with_torch
from accelres.model.errors import AccelresError
from accelres.model.lock import Lock
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.support.names import is_on


def can_download_early(settings: Settings, options: InstallOptions) -> bool:
    """Tell whether an install follows that would find in uv's cache what was downloaded before it."""
    installs = not (settings.dry_run or settings.no_sync or settings.locked or settings.offline)
    return installs and options.tool == "uv" and not options.words and not is_on(os.environ.get("UV_NO_CACHE", ""))


class EarlyDownload:
    """These are most of a lock's bytes, and reading the wheels seldom changes them. Leaving the block stops it."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings, self._tally = settings, Tally(progress)
        # A bare thread would not do: once Ctrl-C has interrupted its `join`, it cannot be waited for again.
        self._pool = ThreadPoolExecutor(1)
        self._started: tuple[Lock, Future[None]] | None = None
        self._children: list[subprocess.Popen[str]] = []
        self._is_stopped = False

    def __enter__(self) -> "EarlyDownload":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True
        for child in self._children:
            child.terminate()
        self._pool.shutdown()

    def start(self, lock: Lock) -> None:
        if lock.build and not (self._started or lock.from_catalogue):
            self._started = lock, self._pool.submit(self._download, lock)

    def finish(self, lock: Lock) -> None:
        """Wait for the download, unless the finished lock has another torch."""
        if self._started and self._started[0].build == lock.build:
            wait([self._started[1]])
            self._tally.close()

    def _download(self, lock: Lock) -> None:
        settings = self._settings
        wanted = [each for each in lock.packages if comes_with_torch(each.name) and not (each.direct or each.provided)]
        # The install meets the same fault, and explains it.
        with suppress(AccelresError, OSError), TemporaryDirectory(prefix="accelres-") as scratch:
            python = named_python(base_python(lock.target.python, settings.root, SILENT, may_download=False))
            check_machine(lock, Path(), python.target(this_machine(settings)), load_knowledge(settings).whole())
            with open_locked_index(lock, settings, SILENT) as index:
                vet(wanted, index)
                fetcher = Fetcher(lock, index, python.target(lock.target), Path(scratch), named_mirrors(settings))
                # uv can only download by installing, and links spare it a copy of gigabytes.
                installer = Installer(
                    "uv",
                    python._replace(prefix=Path(scratch)),
                    Path(scratch),
                    index.config,
                    report=SILENT.status,
                    options=("--link-mode", "symlink"),
                    on_start=self._watch,
                )
                Staging(installer, index, self._tally).cache(fetcher.locate(wanted, SILENT))

    def _watch(self, child: subprocess.Popen[str]) -> None:
        self._children.append(child)
        if self._is_stopped:
            child.terminate()
