"""Write a lock as a bill of materials, in the JSON of CycloneDX 1.6."""

import json
from pathlib import Path
from urllib.parse import quote

from accelres import __version__
from accelres.lockfile.safety import local_path, safe_url
from accelres.model.lock import Lock, LockedPackage

_ROOT = "accelres:lock"


def render_cyclonedx(lock: Lock, path: Path) -> str:
    """Return the bill of the lock at `path`. It has no date or serial number, so a lock always gives one text."""
    references = {package.name: f"{package.name}=={package.version}" for package in lock.packages}
    needs: dict[str, list[str]] = {_ROOT: [], **{reference: [] for reference in references.values()}}
    for package in lock.packages:
        parents = [references[name] for name in package.via.packages if name in references]
        for parent in [*parents, _ROOT] if package.via.files or not parents else parents:
            needs[parent].append(references[package.name])
    target = {"python": lock.target.python, "platform": lock.target.platform, "hardware": lock.target.hardware}
    document = {
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "accelres", "version": __version__}]},
            "component": {"type": "application", "bom-ref": _ROOT, "name": path.name},
            "properties": [{"name": f"accelres:{key}", "value": str(value)} for key, value in target.items()],
        },
        "components": [_component(package, references[package.name]) for package in lock.packages],
        "dependencies": [{"ref": reference, "dependsOn": needed} for reference, needed in needs.items()],
    }
    return json.dumps(document, indent=2) + "\n"


def _component(package: LockedPackage, reference: str) -> dict[str, object]:
    digests = [file.sha256 for file in package.files if file.sha256]
    component = {
        "type": "library",
        "bom-ref": reference,
        "name": package.name,
        "version": package.version,
        "purl": _package_url(package),
        # Several hashes of a component would be hashes of one file, so this is that of the file which is installed.
        "hashes": [{"alg": "SHA-256", "content": digest} for digest in digests[:1]],
        "properties": [{"name": "accelres:provided", "value": "true"}] if package.provided else [],
    }
    return {key: value for key, value in component.items() if value}


def _package_url(package: LockedPackage) -> str | None:
    """Return the package's purl. A path has none, since a package of that name on PyPI would be another one."""
    direct, qualifier = package.direct, None
    if direct and local_path(direct.location) is not None:
        return None
    if direct and direct.kind == "git":
        qualifier = "vcs_url", f"git+{safe_url(direct.location.removeprefix('git+'))}@{direct.revision}"
    elif direct:
        qualifier = "download_url", safe_url(direct.location)
    elif package.find_links and local_path(package.find_links) is None:
        qualifier = "repository_url", safe_url(package.find_links).rstrip("/").removesuffix(f"/{package.name}")
    query = f"?{qualifier[0]}={quote(qualifier[1], safe=':')}" if qualifier else ""
    return f"pkg:pypi/{package.name}@{quote(package.version, safe='')}{query}"
