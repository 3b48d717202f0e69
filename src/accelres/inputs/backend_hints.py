"""Everything that the inputs say about torch's backend, made to agree where it can."""

from __future__ import annotations

from collections import Counter

from accelres.inputs.torch_hints import TorchIndex, exact_version
from accelres.knowledge.vocabulary import in_family
from accelres.model.build import Backend, backend_named
from accelres.model.demand import BackendHint, Demand


class BackendHints:
    def __init__(self) -> None:
        self.stated: list[BackendHint] = []
        """By a label or a setting."""
        self.of_extensions: list[BackendHint] = []
        self._of_indexes: dict[object, BackendHint] = {}
        self._indexes: dict[Backend | None, TorchIndex] = {}

    def add_index(self, index: TorchIndex, hint: BackendHint) -> None:
        self._of_indexes.setdefault((hint.backend, hint.channel, hint.marker), hint)
        self._indexes[hint.backend] = index

    def reconciled(self) -> tuple[BackendHint, ...]:
        hints = (*self._indexes_where_used(), *self.stated, *self._extensions_giving_way())
        return tuple(dict.fromkeys(map(self._on_channel_of_index, hints)))

    def page_supplying(self, demand: Demand) -> str | None:
        """`torchao==0.9.0+cu126` is not of torch's family, yet only the PyTorch index in the file can supply it."""
        label = exact_version(demand).partition("+")[2] if self._indexes and not demand.direct else ""
        index = self._indexes.get(backend_named(label))
        if not (index and index.root) or in_family(demand.name):
            return None
        channel = "" if index.channel == "stable" else f"/{index.channel}"
        return f"{index.root}{channel}/{label}/{demand.name}/"

    def _indexes_where_used(self) -> list[BackendHint]:
        """An index line has no marker. Beside `torch==2.0.1+cu118; sys_platform != "darwin"` it is not for a Mac."""
        markers: dict[Backend, dict[str | None, None]] = {}
        for hint in self.stated:
            markers.setdefault(hint.backend, {})[hint.marker] = None
        conditions = {
            backend: " or ".join(f"({marker})" for marker in found)
            for backend, found in markers.items()
            if None not in found
        }
        # Of several indexes, those that no label refers to supply nothing.
        indexes = self._of_indexes.values()
        is_any_labelled = any(hint.backend in markers for hint in indexes)
        used = (hint for hint in indexes if hint.marker or hint.backend in markers or not is_any_labelled)
        return [hint._replace(marker=hint.marker or conditions.get(hint.backend)) for hint in used]

    def _extensions_giving_way(self) -> list[BackendHint]:
        """An extension runs on any torch of its CUDA major, so its minor counts only if nothing names another."""
        named = {hint.backend for hint in (*self._of_indexes.values(), *self.stated, *self.of_extensions)}
        minors = Counter(each.without_minor() for each in named if each.family == "cuda" and not each.is_major_only)
        return [
            hint._replace(backend=hint.backend.without_minor()) if minors[hint.backend.without_minor()] > 1 else hint
            for hint in self.of_extensions
        ]

    def _on_channel_of_index(self, hint: BackendHint) -> BackendHint:
        index = self._indexes.get(hint.backend)
        return hint._replace(channel=index.channel) if index and hint.channel == "stable" else hint
