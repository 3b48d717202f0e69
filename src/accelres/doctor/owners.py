"""Name the package that a module belongs to, when its files are not at hand."""

from collections.abc import Container

from accelres.support.names import normalise

# These widely used packages are not named after their module. The first is assumed if the paste lists none.
_NAMED_OTHERWISE = {
    "PIL": ("pillow",),
    "attr": ("attrs",),
    "bs4": ("beautifulsoup4",),
    "cv2": ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    "dateutil": ("python-dateutil",),
    "google.protobuf": ("protobuf",),
    "grpc": ("grpcio",),
    "hydra": ("hydra-core",),
    "jwt": ("pyjwt",),
    "pkg_resources": ("setuptools",),
    "skimage": ("scikit-image",),
    "sklearn": ("scikit-learn",),
    "whisper": ("openai-whisper",),
    "yaml": ("pyyaml",),
}


def package_of(module: str, listed: Container[str]) -> str:
    """Return the listed package whose name fits the module's, or else the likeliest name."""
    parts = module.split(".")
    known = _NAMED_OTHERWISE.get(".".join(parts[:2])) or _NAMED_OTHERWISE.get(parts[0], ())
    top = normalise(parts[0]).strip("-")
    # A namespace's members are named after their first levels, as `google.cloud.storage` is.
    longer = [normalise("-".join(parts[:length])) for length in (3, 2)]
    names = [*known, top, *longer, f"py{top}", f"python-{top}", f"{top}-python", f"{top}-core"]
    return next((name for name in names if name in listed), names[0])
