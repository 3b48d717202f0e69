"""Facts read from wheels that are newer than the knowledge."""

from collections.abc import Callable
from typing import Any, Protocol

from accelres.index.client import PackageIndex
from accelres.knowledge.companions import Companion, Record
from accelres.knowledge.database import Knowledge
from accelres.model.build import Backend, Build, Origin
from accelres.model.errors import BadMetadataError, NetworkError
from accelres.model.release import DistFile


class WheelReader(Protocol):
    """Reads what a wheel was built for. Each method returns None if the wheel does not tell."""

    def torch_build(self, file: DistFile, version: str, origin: Origin) -> Build | None: ...
    def companion(self, name: str, file: DistFile) -> Companion | None: ...


class CachedWheelReader:
    def __init__(self, index: PackageIndex, knowledge: Knowledge) -> None:
        self._index, self._knowledge = index, knowledge

    def torch_build(self, file: DistFile, version: str, origin: Origin) -> Build | None:
        def read() -> Record:
            from accelres.accelerators.torch.wheel_facts import read_torch_build

            build = read_torch_build(self._index.open_archive(file), version, origin)
            return build._asdict() | {"backend": str(build.backend)}

        record = self._cached("torch-builds", file, read)
        if not record:
            return None
        backend, archs = Backend.parse(record["backend"]), tuple(record["archs"])
        return Build(
            record["version"], backend, origin, archs=archs, cxx11_abi=record["cxx11_abi"], glibc=record["glibc"]
        )

    def companion(self, name: str, file: DistFile) -> Companion | None:
        def read() -> Record:
            from accelres.accelerators.torch.wheel_facts import read_companion

            found = read_companion(self._knowledge, name, self._index.open_archive(file), self._index.target.platform)
            return {"torch": found.torch, "pin": found.pin, **found.wheel_record()}

        record = self._cached("companions", file, read)
        return Companion.from_records(record, {}) if record else None

    def _cached(self, kind: str, file: DistFile, read: Callable[[], Record]) -> dict[str, Any]:
        key = file.sha256 or file.url
        record = self._index.cache.get(kind, key)
        if not isinstance(record, dict):
            if self._index.config.offline and not file.url.startswith("file:"):
                return {}
            try:
                record = read()
            except BadMetadataError:
                record = {}
            except NetworkError:
                return {}  # The nearest known build is assumed, and the summary says so.
            self._index.cache.put(kind, key, record)
        return record
