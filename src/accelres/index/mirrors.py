"""Tell a project that an extra index only copies from one of its own.

pip takes the highest version of any index, so its extra indexes are as often partial mirrors as private ones.
"""

from collections.abc import Callable, Iterable

from packaging.version import Version

from accelres.index.cache import Cache
from accelres.index.listings import IndexFile
from accelres.model.release import DistFile


def is_copy(
    own: list[IndexFile], public: Callable[[], Iterable[IndexFile]], sha256: Callable[[DistFile], str], cache: Cache
) -> bool:
    """Tell whether a file of the newest release in `own` is, byte for byte, also among the `public` files.

    A stranger can publish the same name and version, but not the same bytes.
    """
    if not own:
        return False
    newest = max(Version(each.version) for each in own)
    files = {each.file.filename: each.file for each in own if Version(each.version) == newest}
    key = " ".join(f"{file.url} {file.sha256 or file.size}" for file in files.values())
    if cache.get("copies", key):
        return True
    twins = (each.file for each in public() if each.file.filename in files)
    if is_same := any(sha256(twin) == sha256(files[twin.filename]) for twin in twins):
        cache.put("copies", key, True)
    return is_same
