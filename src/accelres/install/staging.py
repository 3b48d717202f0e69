"""Have uv unpack wheels into a folder inside the environment, from which a few renames put them in place.

uv downloads those that it can, since it unpacks a wheel as it arrives and keeps only the unpacked copy. It is given an
address and a hash for each. A file that it fails on is fetched by accelres, which gets it or explains why not.
"""

import json
import os
import re
import shutil
from collections.abc import Sequence
from urllib.parse import quote

from accelres.environment.interpreter import Interpreter
from accelres.index.addresses import origin_of
from accelres.index.client import PackageIndex
from accelres.install.artifacts import Artifact
from accelres.install.installer import Installer, InstallerError
from accelres.install.state import staging_folder
from accelres.install.tally import Tally
from accelres.knowledge.vocabulary import TORCH, comes_with_torch

_ATTEMPTS = 2
_USUAL_SITE = re.compile(r"(lib/python3\.\d+t?|Lib)/site-packages")
# These match what uv prints. It announces only files of a mebibyte or more.
_STARTED = re.compile(r"Downloading (\S+) \(([\d.]+)([KMG])iB\)")
_FINISHED = re.compile(r" ?Download(?:ed|ing) (\S+)")
_FAILED = re.compile(r"Failed to [a-z ]+ `([\w.-]+)==")


def can_stage(installer: Installer) -> bool:
    """Tell whether the installer is uv, and the environment is laid out as uv lays out the staging folder."""
    prefix, site = installer.interpreter.prefix, installer.interpreter.site_packages[0]
    if installer.tool != "uv" or prefix not in site.parents or installer.interpreter.scripts.parent != prefix:
        return False
    return bool(_USUAL_SITE.fullmatch(site.relative_to(prefix).as_posix())) and os.access(site, os.W_OK)


class Staging:
    def __init__(self, installer: Installer, index: PackageIndex, tally: Tally) -> None:
        self._folder = staging_folder(installer.interpreter.prefix)
        self._installer = installer._replace(options=(*installer.options, "--prefix", str(self._folder)))
        self._index = index
        self._tally = tally

    def download(self, wheels: Sequence[Artifact]) -> list[Artifact]:
        """Stage those of the wheels that uv can download, and return them."""
        wanted = list(filter(self._is_for_uv, wheels))
        for _ in range(_ATTEMPTS):
            self._clear(self._installer.interpreter)
            try:
                self._download(wanted)
                return wanted
            except InstallerError as error:
                self._tally.abandon()
                names = _FAILED.findall(error.message)
            failed = next((each for each in wanted if each.package.name in names), None)
            if failed is None or failed.file is None:
                break
            # This raises if the fault is not uv's own, and may learn a login that the other files need too.
            self._index.path(failed.file)
            wanted.remove(failed)
        self._clear(self._installer.interpreter)
        return []

    def cache(self, artifacts: Sequence[Artifact]) -> None:
        """Have uv download those that it can, in one attempt, so that a later `download` finds them in its cache."""
        self._download([each for each in artifacts if each.is_wheel and self._is_for_uv(each)])

    def unpack(self, wheels: Sequence[Artifact]) -> None:
        """Stage wheels that are on this disk."""
        self._installer.install(wheels)

    def _is_for_uv(self, wheel: Artifact) -> bool:
        file = wheel.file
        if file is None or not file.sha256 or not self._index.needs_download(file):
            return False
        # The guard keeps its own copy of a torch that is behind a login.
        is_kept = wheel.package.name == TORCH and wheel.package.find_links and self._index.login(file.url)
        # A variable or a query may hold a token, and uv writes each address into its cache.
        return not (is_kept or "${" in file.url or "?" in file.url)

    def _clear(self, interpreter: Interpreter) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        if (interpreter.prefix / "lib64").is_symlink():  # Some Pythons install compiled packages by way of it.
            (self._folder / "lib").mkdir()
            (self._folder / "lib64").symlink_to("lib")

    def _download(self, wheels: Sequence[Artifact]) -> None:
        # Online, uv asks whether each cached file has changed, though its hash has settled that, and some mirrors
        # answer with the whole file. Torch's wheels are the ones that are both large and often cached.
        of_torch = [each for each in wheels if comes_with_torch(each.package.name)]
        if self._stage_cached(wheels):
            return
        if len(of_torch) < len(wheels) and self._stage_cached(of_torch):
            wheels = [each for each in wheels if each not in of_torch]
        self._run_uv(wheels, is_offline=False)

    def _stage_cached(self, wheels: Sequence[Artifact]) -> bool:
        """Stage these wheels if uv's cache has them all, and tell whether it did."""
        try:
            self._run_uv(wheels, is_offline=True)
        except InstallerError:
            if self._index.config.offline:
                raise
            return False
        return True

    def _run_uv(self, wheels: Sequence[Artifact], *, is_offline: bool) -> None:
        if not wheels:
            return
        installer = self._installer._replace(report=(lambda line: None) if is_offline else self._follow)
        listed = installer.scratch / "pylock.toml"
        listed.write_text(_pylock(wheels), encoding="utf-8")
        command = [*installer.pip_command("uv", "install"), "--no-deps", "--require-hashes", "-r", str(listed)]
        command += ["--preview-features", "pylock", *installer.options]
        variables = self._access(wheels) | ({"UV_OFFLINE": "1"} if is_offline else {})
        installer.run(command, "unpack" if is_offline else "download", variables)

    def _access(self, wheels: Sequence[Artifact]) -> dict[str, str]:
        """Return variables that give uv the logins that accelres would send, and keep it from looking for others."""
        logins = {origin_of(each.file.url): self._index.login(each.file.url) for each in wheels if each.file}
        # uv asks no index here. It only takes from each the login for that origin.
        indexes = [
            origin.replace("://", f"://{quote(login[0], safe='')}:{quote(login[1], safe='')}@", 1)
            for origin, login in logins.items()
            if login
        ]
        variables = {"UV_INDEX": " ".join(indexes), "UV_KEYRING_PROVIDER": "disabled", "NETRC": os.devnull}
        return variables | {"UV_HTTP_RETRIES": "1", "UV_HTTP_TIMEOUT": str(round(min(self._index.timeout, 1e6)) or 1)}

    def _follow(self, line: str) -> None:
        if started := _STARTED.fullmatch(line):
            self._tally.start(started[1], round(float(started[2]) * 1024 ** ("KMG".index(started[3]) + 1)))
        elif finished := _FINISHED.fullmatch(line):
            self._tally.finish(finished[1])
        else:
            self._installer.report(line)


def _pylock(wheels: Sequence[Artifact]) -> str:
    """List the wheels in the one format in which uv takes an address without recording it in the environment."""
    lines = ['lock-version = "1.0"', 'created-by = "accelres"']
    for package, file, _ in wheels:
        assert file is not None
        name, filename, url, digest = map(json.dumps, (package.name, file.filename, file.url, file.sha256))
        wheel = f"{{ name = {filename}, url = {url}, hashes = {{ sha256 = {digest} }} }}"
        lines += ["[[packages]]", f"name = {name}", f"wheels = [{wheel}]"]
    return "\n".join(lines)
