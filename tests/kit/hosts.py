"""Stand-ins for the hosts of prebuilt wheels, served as a mirror serves them: `https://HOST/PATH` at `/HOST/PATH`.

Each method follows the generator or the documents that it names. They show that accelres reads pages of these shapes,
not that the real hosts hold these files.
"""

import hashlib
import json
import posixpath
import sys
from dataclasses import dataclass, field
from urllib.parse import parse_qs, quote, urlsplit

from packaging.utils import canonicalize_name

from kit.index import JSON_TYPE, Answer, Server, Wheel, serve
from kit.torch_index import DENIED

TAG = f"cp3{sys.version_info.minor}-cp3{sys.version_info.minor}-linux_x86_64"
SIGNED = "/objects.githubusercontent.com"
BUCKETS = ("/wheels.vllm.ai/", "/data.pyg.org/")


@dataclass
class Renamed(Wheel):
    """The workflows of flash-attn and mamba rename the finished wheel, so its metadata lacks the label."""

    label: str = ""

    @property
    def filename(self):
        return f"{self.module}-{self.version}+{self.label}-{self.tag}.whl"


@dataclass
class HostServer(Server):
    site: dict = field(default_factory=dict)
    """For each path, a body and its type."""
    releases: dict = field(default_factory=dict)
    """For each repository on GitHub, its releases by tag, oldest first."""

    def __post_init__(self):
        self.fail(r"^/api\.github\.com/", self._list_releases)

    def fail(self, pattern, fault, times=None):
        """A later fault goes before an earlier one."""
        super().fail(pattern, fault, times)
        self.faults.insert(0, self.faults.pop())

    def asked(self, part):
        return [path for path in self.requests if part in path]

    def page(self, path, text, kind="text/html"):
        self.site[path] = (text.encode(), kind)

    def file(self, folder, wheel):
        self.site[f"{folder}/{wheel.filename}"] = (wheel.content, "application/octet-stream")

    def answer(self, path, headers):
        if path.startswith("/github.com/") and path in self.site:
            return Answer(
                302, headers={"Location": f"{self.url}{SIGNED}{quote(path)}?X-Amz-Expires=300&X-Amz-Signature=5e"}
            )
        if found := self.site.get(path.removeprefix(SIGNED)):
            return self._part(Answer(200, found[0], {"Content-Type": found[1]}), headers.get("Range", ""))
        if path.startswith(BUCKETS):
            return Answer(403, DENIED, {"Content-Type": "application/xml"})
        return super().answer(path, headers)

    def github(self, repository, tag, wheels, *, day="2025-01-30", draft=False):
        """docs.github.com/en/rest/releases. Files from before June 2025 have no digest."""
        folder = f"/github.com/{repository}/releases/download/{tag}"
        release = {"tag_name": tag, "draft": draft, "prerelease": False, "assets": []}
        assets = self.releases.setdefault(repository, {}).setdefault(tag, release)["assets"]
        for wheel in wheels:
            self.file(folder, wheel)
            asset = {
                "name": wheel.filename,
                "state": "uploaded",
                "size": len(wheel.content),
                "digest": f"sha256:{wheel.sha256}" if day >= "2025-06-03" else None,
                "created_at": f"{day}T12:00:00Z",
                "browser_download_url": f"https:/{folder}/{quote(wheel.filename)}",
            }
            assets.append(asset)
        return f"https:/{folder}"

    def _list_releases(self, handler, healthy):
        """Newest first, and in pages, so this needs the request's query."""
        _, _, path, query, _ = urlsplit(handler.path)
        repository = path.removeprefix("/api.github.com/repos/").removesuffix("/releases")
        if repository not in self.releases:
            return Answer(404, b'{"message": "Not Found"}')
        asked = {key: int(values[0]) for key, values in parse_qs(query).items()}
        size, number = min(asked.get("per_page", 30), 100), asked.get("page", 1)
        releases = list(self.releases[repository].values())[::-1]
        headers = {"Content-Type": "application/json"}
        if releases[size * number :]:
            headers["Link"] = f'<https://api.github.com/repositories/1/releases?page={number + 1}>; rel="next"'
        return Answer(200, json.dumps(releases[size * (number - 1) : size * number]).encode(), headers)

    def astral(self, channel, wheels, *, day="2025-09-01"):
        """astral-sh-build/_build-index, src/build_index/index_tree.py. JSON, whatever is asked for."""
        self.page("/wheels.astral.sh/simple/", _plain_page([(f"./{channel}/", channel)]))
        for name, own in _by_project(wheels):
            files = []
            for wheel in own:
                folder = f"/wheels.astral.sh/artifacts/{wheel.sha256}"
                self.file(folder, wheel)
                self.page(f"{folder}/{wheel.filename}.metadata", wheel.metadata.decode(), "text/plain")
                file = {
                    "core-metadata": {"sha256": hashlib.sha256(wheel.metadata).hexdigest()},
                    "filename": wheel.filename,
                    "hashes": {"sha256": wheel.sha256},
                    "size": len(wheel.content),
                    "upload-time": f"{day}T12:00:00Z",
                    "url": f"https:/{folder}/{quote(wheel.filename)}",
                }
                files.append(file)
            versions = sorted({wheel.version for wheel in own})
            page = {"files": files, "meta": {"api-version": "1.4"}, "name": name, "versions": versions}
            self.page(f"/wheels.astral.sh/simple/{channel}/{name}/", json.dumps(page), JSON_TYPE)

    def vllm(self, root, variants):
        """vllm-project/vllm, .buildkite/scripts/generate-nightly-index.py. `root` is `0.11.0` or `rocm/0.15.0`.

        `variants` maps a folder to its wheels, and the empty name to those that have no variant.
        """

        def page(path, links):
            items = "\n".join(f'    <a href="{href}">{text}</a><br/>' for href, text in links)
            head = '<!-- Generated on 2026-01-01 -->\n  <meta name="pypi:repository-version" content="1.0">'
            self.page(f"{path}/", f"<!DOCTYPE html>\n<html>\n  {head}\n  <body>\n{items}\n  </body>\n</html>\n")

        index = f"/wheels.vllm.ai/{root}"
        commit = f"{posixpath.dirname(index)}/{hashlib.sha256(root.encode()).hexdigest()[:40]}"
        listed = [*filter(None, variants), *(name for name, _ in _by_project(variants.get("", ())))]
        page(f"{posixpath.dirname(index)}/nightly", [])
        page(index, [(f"/{root}/{name}/", f"{name}/") for name in sorted(listed)])
        for variant, wheels in variants.items():
            if variant:
                page(f"{index}/{variant}", [(f"/{root}/{variant}/{n}/", f"{n}/") for n, _ in _by_project(wheels)])
            for name, own in _by_project(wheels):
                folder = posixpath.join(index, variant, name)
                up = posixpath.relpath(commit, folder)
                page(folder, [(quote(f"{up}/{wheel.filename}"), wheel.filename) for wheel in own])
                for wheel in own:
                    self.file(commit, wheel)

    def sglang(self, variant, wheels):
        """sgl-project/sglang, scripts/update_kernel_whl_index.py. It only appends, and writes nothing but links."""
        for wheel in wheels:
            path = f"/docs.sglang.io/whl/{variant}/{canonicalize_name(wheel.name)}/"
            self.page(path, self.site.get(path, [b""])[0].decode() + self._asset_link("sgl-project/whl", wheel))

    def flashinfer(self, variant, wheels):
        """flashinfer-ai/flashinfer, scripts/update_whl_index.py."""
        for name, own in _by_project(wheels):
            links = "".join(self._asset_link("flashinfer-ai/flashinfer", wheel) for wheel in own)
            head = f"<head><title>Links for {name}</title></head>\n<body>\n<h1>Links for {name}</h1>"
            page = f"<!DOCTYPE html>\n<html>\n{head}\n{links}</body>\n</html>\n"
            self.page(posixpath.join("/flashinfer.ai/whl", variant, name, ""), page)

    def natten(self, wheels):
        """SHI-Labs/NATTEN, docs/install.md: a page for --find-links. Its markup is not known."""
        self.page("/whl.natten.org/", "".join(self._asset_link("SHI-Labs/NATTEN", w, hashed=False) for w in wheels))

    def _asset_link(self, repository, wheel, *, hashed=True):
        folder = self.github(repository, f"v{wheel.version.partition('+')[0]}", [wheel])
        fragment = f"#sha256={wheel.sha256}" if hashed else ""
        return f'<a href="{folder}/{wheel.filename}{fragment}">{wheel.filename}</a><br>\n'

    def pyg(self, torch, wheels):
        """pyg-team/pyg-lib, .github/workflows/aws/upload_final_index.py. `torch` is `2.8.0+cu128`."""
        folder = f"torch-{torch}"
        self._flat(f"/data.pyg.org/whl/{folder}.html", f"/data.pyg.org/whl/{folder}", wheels)
        pages = [path.rpartition("/")[2] for path in self.site if path.startswith("/data.pyg.org/whl/torch-")]
        links = [(quote(page), page.removesuffix(".html")) for page in pages if page.endswith(".html")]
        self.page("/data.pyg.org/whl/index.html", _plain_page(links))

    def mmcv(self, backend, torch, wheels):
        """open-mmlab/mmcv, docs/en/get_started/installation.md: a page for --find-links. Its markup is not known."""
        folder = f"/download.openmmlab.com/mmcv/dist/{backend}/torch{torch}"
        self._flat(f"{folder}/index.html", folder, wheels)

    def _flat(self, path, folder, wheels):
        for wheel in wheels:
            self.file(folder, wheel)
        start = posixpath.dirname(path)
        links = [(quote(posixpath.relpath(f"{folder}/{w.filename}", start)), w.filename) for w in wheels]
        self.page(path, _plain_page(links))


def _plain_page(links):
    items = "\n".join(f'<a href="{href}">{text}</a><br/>' for href, text in links)
    return f"<!DOCTYPE html>\n<html>\n<body>\n{items}\n</body>\n</html>"


def _by_project(wheels):
    projects = {}
    for wheel in sorted(wheels, key=lambda wheel: wheel.filename):
        projects.setdefault(canonicalize_name(wheel.name), []).append(wheel)
    return projects.items()


def serve_hosts():
    return serve({}, kind=HostServer)
