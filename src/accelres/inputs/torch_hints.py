"""What index URLs, local labels and wheel names say about the torch build that a file was written for."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from accelres.inputs.evaluate import expand_variables
from accelres.inputs.locations import file_name, wheel_release
from accelres.knowledge.vocabulary import in_family, is_torch_backend
from accelres.model.build import Backend, backend_named
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.support.patterns import deferred

_OFFICIAL_HOST = deferred(r"https?://(?:[^/@]*@)?download(?:-r2)?\.pytorch\.org(?::\d+)?(?=/|$)")
_INDEX_LAYOUT = deferred(
    r"(?P<root>.*?/(?:whl|pytorch-wheels))(?:/(?P<channel>test|nightly))?"
    r"(?:/(?P<backend>cpu|xpu|cu\d{2,3}|rocm\d+(?:\.\d+){1,2}))?(?:/(?P<page>[\w.-]+))?"
)
_FLAT_PAGE = deferred(r"torch_(stable|test|nightly)\.html")
# These publish their own wheels in folders named like PyTorch's, and mirror nothing.
_LOOKALIKE = deferred(r"\.github\.io/|flashinfer|sglang|sgl-project|vllm|llama|gptq|paddle")

_TORCH = deferred(r"(?:torch[-_]?|(?<![a-z])py?t)(\d{1,2}\.\d{1,2}|[12]\d{1,3}(?!\d))(?:\.\d+)?(\.?andhigher)?")
_BACKEND = deferred(r"(?<![a-z])(?:cu(?:da)?(\d\d\.\d|\d{2,3})(?!\d)|(rocm\d+(?:\.\d+){1,2})|(cpu|xpu)(?![a-z]))")


class TorchIndex(NamedTuple):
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


def torch_index(url: str) -> TorchIndex | None:
    """The PyTorch index, or the mirror of it, that an index or find-links URL points into."""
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


def _torch_index(url: str) -> TorchIndex | None:
    url = url.removesuffix("index.html").rstrip("/")
    official = _OFFICIAL_HOST.match(url.lower())
    layout = _INDEX_LAYOUT.fullmatch(url.lower()) if "://" in url else None
    if not layout:
        return TorchIndex(f"{official[0]}/whl", "stable", None) if official else None
    page = layout["page"] or ""
    flat = _FLAT_PAGE.fullmatch(page)
    if page and not flat and not in_family(page) and (layout["backend"] or not official):
        return None
    if not official and (_LOOKALIKE.search(layout["root"]) or not (layout["backend"] or flat)):
        return None
    channel = layout["channel"] or (flat[1] if flat else "stable")
    return TorchIndex(url[: layout.end("root")], channel, backend_named(layout["backend"] or ""))


def cuda_backend(version: str) -> Backend:
    """`cu121` for 12.1 or 121; only the major, `cu12`, for a CUDA that torch was never built with."""
    digits = "".join(version.split(".")[:2])
    backend = backend_named(f"cu{digits}")
    if backend and (is_torch_backend(backend) or len(digits) == 2):
        return backend
    return Backend("cuda", (int(digits[:2]),))


def exact_version(demand: Demand) -> str:
    """The one version that the demand admits, by `==` or by naming a wheel; empty if there is none."""
    if demand.direct:
        release = wheel_release(file_name(demand.direct.location))
        return release[1].lower() if release else ""
    pin = re.search(r"(?:^|,)===?([^,*]+)(?:,|$)", demand.specifier)
    return pin[1] if pin else ""


def built_for(demand: Demand) -> BuiltFor:
    """What the local label of the demand's version tells, as in `+cu121` or `+cu12torch2.8cxx11abiTRUE`."""
    label = exact_version(demand).partition("+")[2]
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
    """What a page of extensions tells, as in `/whl/torch-2.4.0+cu121.html` or `/dist/cu118/torch2.1/`."""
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
    """PyG writes torch 2.1 as `pt21` and 1.13 as `pt113`; others write 2.4.0 as `torch240` or `pyt240`."""
    minor = digits[1:-1] if has_patch and len(digits) > 2 else digits[1:]
    return f"{digits[0]}.{minor}"
