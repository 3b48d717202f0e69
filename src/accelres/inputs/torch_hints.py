"""What index URLs, local labels and wheel names say about the torch build that a file was written for."""

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from accelres.inputs.evaluate import expand_variables
from accelres.inputs.locations import file_name, wheel_release
from accelres.knowledge.vocabulary import in_family, is_also_labelled, releases_built_for
from accelres.model.build import Backend, backend_named
from accelres.model.demand import BackendHint, Demand
from accelres.model.errors import InputError
from accelres.support.versions import label_of

_OFFICIAL_HOST = re.compile(r"https?://(?:[^/@]*@)?download(?:-r2)?\.pytorch\.org(?::\d+)?(?=/|$)")
_INDEX_LAYOUT = re.compile(
    r"(?P<root>.*?/(?:whl|pytorch-wheels))(?:/(?P<channel>test|nightly))?"
    r"(?:/(?P<backend>cpu|xpu|cu\d{2,3}|rocm\d+(?:\.\d+){1,2}))?(?:/(?P<page>[\w.-]+))?"
)
_FLAT_PAGE = re.compile(r"torch_(stable|test|nightly)\.html")
# These publish their own wheels in folders named like PyTorch's, and mirror nothing.
_LOOKALIKE = re.compile(r"\.github\.io/|flashinfer|sglang|sgl-project|vllm|llama|gptq|paddle")

_TORCH = re.compile(r"(?:torch[-_]?|(?<![a-z])py?t)(\d{1,2}\.\d{1,2}|[12]\d{1,3}(?!\d))(?:\.\d+)?(\.?andhigher)?")
_BACKEND = re.compile(r"(?<![a-z])(?:cu(?:da)?(\d\d\.\d|\d{2,3})(?!\d)|(rocm\d+(?:\.\d+){1,2})|(cpu|xpu)(?![a-z]))")


class TorchIndexUrl(NamedTuple):
    root: str
    channel: str
    backend: Backend | None

    @property
    def is_mirror(self) -> bool:
        return not _OFFICIAL_HOST.match(self.root.lower())


class BuiltFor(NamedTuple):
    torch: str = ""
    """A specifier; empty when no torch is named."""
    backend: Backend | None = None
    cxx11_abi: bool | None = None


def torch_index(url: str) -> TorchIndexUrl | None:
    """Recognise a URL that points into the PyTorch index or a mirror of it."""
    index = _torch_index(_expanded_if_set(url))
    if not index or "${" not in url or not index.is_mirror:
        return index
    # A variable may hold a secret, so the root is kept as it was written, or not at all.
    written = _INDEX_LAYOUT.match(url)
    return index._replace(root=written["root"] if written else "")


def _expanded_if_set(url: str) -> str:
    with suppress(InputError):
        return expand_variables(url)
    return url


def _torch_index(url: str) -> TorchIndexUrl | None:
    url = url.removesuffix("index.html").rstrip("/")
    official = _OFFICIAL_HOST.match(url.lower())
    layout = _INDEX_LAYOUT.fullmatch(url.lower()) if "://" in url else None
    if not layout:
        return TorchIndexUrl(f"{official[0]}/whl", "stable", None) if official else None
    page = layout["page"] or ""
    flat = _FLAT_PAGE.fullmatch(page)
    if page and not flat and not in_family(page) and (layout["backend"] or not official):
        return None
    if not official and (_LOOKALIKE.search(layout["root"]) or not (layout["backend"] or flat)):
        return None
    channel = layout["channel"] or (flat[1] if flat else "stable")
    return TorchIndexUrl(url[: layout.end("root")], channel, backend_named(layout["backend"] or ""))


def cuda_backend(version: str) -> Backend:
    """Return `cu121` for 12.1 or 121, and only the major, `cu12`, for a CUDA that torch was never built with."""
    digits = "".join(version.split(".")[:2])
    backend = backend_named(f"cu{digits}")
    if backend and (releases_built_for(backend) or len(digits) == 2):
        return backend
    return Backend("cuda", (int(digits[:2]),))


def exact_version(demand: Demand) -> str:
    """Return the one version that the demand admits, by `==` or by naming a wheel, or "" if there are more."""
    if demand.direct:
        release = wheel_release(file_name(demand.direct.location))
        return release.version.lower() if release else ""
    pin = re.search(r"(?:^|,)===?([^,*]+)(?:,|$)", demand.specifier)
    return pin[1] if pin and "||" not in demand.specifier else ""


def built_for(demand: Demand) -> BuiltFor:
    """Read what a demand was built for from its local label, as in `+cu121` or `+cu12torch2.8cxx11abiTRUE`."""
    label = label_of(exact_version(demand))
    if not label:
        return BuiltFor()
    if backend := backend_named(label):
        # A library that does not load torch, such as llama.cpp's, may use another CUDA than torch does.
        return BuiltFor(backend=backend) if in_family(demand.name) else BuiltFor()
    abi = re.search(r"cxx11\.?abi(true|false)", label)
    if not abi or (demand.direct and "linux" not in file_name(demand.direct.location)):
        return _named_in(label)
    return _named_in(label)._replace(cxx11_abi=abi[1] == "true")


def page_built_for(url: str) -> BuiltFor:
    """Read what a page's wheels were built for from its URL, as in `/whl/torch-2.4.0+cu121.html`."""
    path = unquote(_expanded_if_set(url).partition("://")[2].partition("/")[2]).lower()
    return _named_in(path) if re.search(r"(?<![a-z])torch[-_]?\d+\.\d|_pyt\d{3}", path) else BuiltFor()


def _named_in(text: str) -> BuiltFor:
    torch = _TORCH.search(text)
    if not torch:
        return BuiltFor()
    series = torch[1] if "." in torch[1] else _dotted(torch[1], has_patch=not torch[0].startswith("pt"))
    # Extensions load under every patch release of the torch that they were built with.
    specifier = f">={series}" if torch[2] else f"=={series}.*"
    backend = _BACKEND.search(text)
    if not backend:
        return BuiltFor(specifier)
    return BuiltFor(specifier, cuda_backend(backend[1]) if backend[1] else Backend.parse(backend[2] or backend[3]))


def _dotted(digits: str, *, has_patch: bool) -> str:
    """Put the dot into a torch version. PyG writes 2.1 as `pt21`; others write 2.4.0 as `torch240` or `pyt240`."""
    minor = digits[1:-1] if has_patch and len(digits) > 2 else digits[1:]
    return f"{digits[0]}.{minor}"


class BackendHints:
    """Everything that the inputs say about the backend, made to agree where it can."""

    def __init__(self) -> None:
        self.stated: list[BackendHint] = []
        """The hints that a label or a setting gives."""
        self.of_extensions: list[BackendHint] = []
        self._of_indexes: dict[object, BackendHint] = {}
        self._indexes: dict[Backend | None, TorchIndexUrl] = {}

    def add_index(self, index: TorchIndexUrl, hint: BackendHint) -> None:
        self._of_indexes.setdefault((hint.backend, hint.channel, hint.marker), hint)
        self._indexes[hint.backend] = index

    def reconciled(self) -> tuple[BackendHint, ...]:
        hints = (*self._indexes_where_used(), *self.stated, *self._extensions_giving_way())
        return tuple(dict.fromkeys(map(self._on_channel_of_index, hints)))

    def page_supplying(self, demand: Demand, *, has_other_sources: bool) -> str | None:
        """Return the PyTorch index page for a labelled pin outside torch's family, like `torchtune==0.6.0+cu126`."""
        if has_other_sources and not is_also_labelled(demand.name):
            return None
        label = label_of(exact_version(demand)) if self._indexes and not demand.direct else ""
        index = self._indexes.get(backend_named(label))
        if not (index and index.root) or in_family(demand.name):
            return None
        channel = "" if index.channel == "stable" else f"/{index.channel}"
        return f"{index.root}{channel}/{label}/{demand.name}/"

    def _indexes_where_used(self) -> list[BackendHint]:
        """Give each index the markers of the pins that use it, so that a CUDA index does not count for a Mac."""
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
        """Keep only an extension's CUDA major if another minor is named, since it runs on any torch of that major."""
        named = {hint.backend for hint in (*self._of_indexes.values(), *self.stated, *self.of_extensions)}
        minors = Counter(each.without_minor() for each in named if each.family == "cuda" and not each.is_major_only)
        return [
            hint._replace(backend=hint.backend.without_minor()) if minors[hint.backend.without_minor()] > 1 else hint
            for hint in self.of_extensions
        ]

    def _on_channel_of_index(self, hint: BackendHint) -> BackendHint:
        index = self._indexes.get(hint.backend)
        return hint._replace(channel=index.channel) if index and hint.channel == "stable" else hint
