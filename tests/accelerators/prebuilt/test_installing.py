"""A lock with prebuilt wheels in the hands of real pip and uv, and of the other commands."""

import json
import sys

import pytest
from kit.hosts import TAG
from kit.index import Wheel, corrupt
from kit.locks import read_lock
from kit.sites import shared_library
from kit.torch_index import torch_wheel

from accelres.support.files import uv_binary

H100 = "--gpu h100 --driver 580.95.05"
# Each kind of source: GitHub's releases, flat pages, Astral's JSON, links to GitHub, an index for each release.
STACKS = {
    "extensions": ("torch==2.8.0, flash-attn, torch-scatter, natten", "publishers", "h100"),
    "unlabelled": ("torch==2.6.0, mmcv, flash-attn", "publishers", "h100"),
    "astral": ("torch==2.9.1, flash-attn", "astral", "h100"),
    "cuda-12": ("vllm, sglang-kernel, flashinfer-cubin", "publishers", "a100 --driver 575.57.08"),
    "rocm": ("vllm", "publishers", "mi300x --rocm 7.2"),
}
# Of the pips, only a recent one reads pylock.toml.
INSTALLERS = [
    ("uv", "bundled", "requirements.lock"),
    ("uv", "bundled", "pylock.toml"),
    ("pip", "bundled", "requirements.lock"),
    pytest.param("pip", "current", "requirements.lock", marks=pytest.mark.live),
    pytest.param("pip", "current", "pylock.toml", marks=pytest.mark.live),
]


def releases(pins):
    return {name: version.partition("+")[0] for name, version in pins.items()}


def assert_holds(venv, lock):
    """A version may lack its label once installed, so the address has to tell."""
    assert releases(venv.installed) == releases(lock.pins) and not venv.builds
    assert venv.installed["torch"] == lock.pins["torch"]
    prebuilt = [package for package in lock.packages if package.prebuilt]
    assert prebuilt
    for package in prebuilt:
        (record,) = venv.site.glob(f"{package.name.replace('-', '_')}-*.dist-info/direct_url.json")
        assert json.loads(record.read_text())["url"] == package.direct.location


def built_for(venv, module):
    return (venv.site / module / "built_for").read_text()


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(("tool", "pip_version", "file"), INSTALLERS)
def test_plain_installers_take_the_lock(venv, lock, stack, tool, file):
    requirements, source, gpu = STACKS[stack]
    lock(requirements, f"--prebuilt {source} -o {file}", gpu).expect(0)
    venv.plain(tool, f"install -r {file}").expect(0)
    assert_holds(venv, read_lock(venv.project.path / file))
    venv.run(f"install {file} --dry-run --format json").expect(0, '"install": []')


@pytest.mark.parametrize("stack", STACKS)
def test_uv_sync_takes_the_exported_wheels(venv, lock, stack):
    requirements, source, gpu = STACKS[stack]
    project = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.{sys.version_info.minor}"\n'
    listed = requirements.replace("flash-attn", "trainer").split(", ")
    venv.project.write("pyproject.toml", f"{project}dependencies = {json.dumps(listed)}\n")
    venv.run(f"lock --prebuilt {source} --gpu {gpu} --python-platform x86_64-manylinux_2_35").expect(0)
    assert "compiled" not in venv.run("export uv").expect(0).text
    venv.project.call(uv_binary(), "sync", "--inexact").expect(0)
    venv.project.call(uv_binary(), "sync", "--inexact", "--locked").expect(0)
    assert_holds(venv, read_lock(venv.project.path / "requirements.lock"))
    venv.run("export uv --check").expect(0)
    venv.run("lock --check").expect(0)


@pytest.mark.parametrize(("tool", "file"), [("uv", "requirements.lock"), ("pip", "pylock.toml")])
def test_install_replaces_a_wheel_whose_version_reads_the_same(venv, lock, tool, file):
    for torch in ("2.5.1", "2.6.0"):
        lock(f"torch=={torch}, flash-attn==2.7.4.post1, mmcv", f"--prebuilt publishers -o {file}").expect(0)
        venv.run(f"install {file} --installer {tool}").expect(0)
        assert built_for(venv, "flash_attn") == built_for(venv, "mmcv") == torch[:3]
        assert_holds(venv, read_lock(venv.project.path / file))


def test_plain_pip_keeps_such_a_wheel_and_install_mends_that(venv, lock):
    for torch in ("2.5.1", "2.6.0"):
        lock(f"torch=={torch}, flash-attn==2.7.4.post1").expect(0)
        venv.plain("pip", "install -r requirements.lock").expect(0)
    assert built_for(venv, "flash_attn") == "2.5"
    venv.run("install").expect(0)
    assert built_for(venv, "flash_attn") == "2.6"


def test_profiles_export_a_wheel_each(venv):
    profiles = {"old": "575.57.08", "new": "580.95.05"}
    tables = [f'[tool.accelres.profiles.{name}]\ngpu = "a100"\ndriver = "{it}"' for name, it in profiles.items()]
    project = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.{sys.version_info.minor}"'
    own = 'dependencies = ["vllm==0.24.0"]\n[tool.accelres]\nprebuilt = ["publishers"]'
    venv.project.write("pyproject.toml", "\n".join([project, own, *tables]))
    venv.run("export uv").expect(0)
    for extra, label in (("old", "+cu129"), ("new", "")):
        venv.project.call(uv_binary(), "sync", "--inexact", "--extra", extra).expect(0)
        assert venv.installed == {"vllm": f"0.24.0{label}", "torch": f"2.11.0{label}"}


def test_install_builds_the_source_when_the_new_torch_has_no_wheel(venv, lock):
    rules = f'id = "acme"\npackages = ["kernels"]\nlabels = [""]\npage = "{venv.server.url}/torch{{torch}}/"\n'
    venv.project.write("rules.toml", f'format = 1\n[[source]]\n{rules}reason = "Ours."\nevidence = "ours"\n')
    venv.server.add("torch2.8", Wheel("kernels", "1.0", [], TAG))
    for torch, builds in (("2.8.0", []), ("2.9.1", ["kernels"])):
        lock(f"torch=={torch}, kernels", "--prebuilt acme --rules rules.toml").expect(0)
        venv.run("install").expect(0)
        assert venv.builds == builds


def test_the_guard_holds_the_torch_of_a_rocm_index(venv, lock):
    lock("vllm", gpu="mi300x --rocm 7.2").expect(0)
    venv.run("install").expect(0)
    assert_holds(venv, read_lock(venv.project.path / "requirements.lock"))
    venv.run("pip install trainer --gpu mi300x --rocm 7.2").expect(0)
    assert venv.plain("uv", "install torch==2.8.0").code
    assert venv.installed["torch"] == "2.11.0+git6bbd260" and built_for(venv, "flash_attn") == "rocm7.2"


def test_a_file_that_is_not_the_locked_one_is_not_installed(venv, lock, hosts):
    lock("torch==2.9.1, flash-attn", "--prebuilt astral").expect(0)
    hosts.fail(r"\.whl$", corrupt)
    venv.run("install").expect(3, "flash_attn")
    assert not venv.installed


def test_a_mirror_serves_a_lock_that_names_the_real_hosts(venv, lock, hosts):
    lock("torch==2.8.0, flash-attn, torch-scatter").expect(0)
    venv.project.write("real.lock", venv.project.read().replace(f"{hosts.url}/", "https://"))
    # Should the mirror be passed over, the request ends at the stand-in and not at the real host.
    venv.project.env |= {"HTTPS_PROXY": hosts.url, "https_proxy": hosts.url, "NO_PROXY": "", "no_proxy": ""}
    venv.run("install real.lock").expect(0)
    assert built_for(venv, "flash_attn") == "2.8"


@pytest.mark.parametrize("wrapper", ["pip", "uv pip"])
def test_a_wrapper_takes_the_wheel_for_the_installed_torch_and_moves_it_with_torch(venv, hosts, wrapper, request):
    venv.run(f"{wrapper} install torch==2.5.1 {H100}").expect(0)
    venv.run(f"{wrapper} install flash-attn --prebuilt publishers {H100}").expect(0)
    assert (venv.installed["torch"], built_for(venv, "flash_attn")) == ("2.5.1", "2.5")
    sample = request.config.rootpath / "fixtures" / "formats" / "accelres_prebuilt.v1.json"
    assert (venv.site / "flash_attn-2.7.4.post1.dist-info" / "accelres_prebuilt.json").read_text() == sample.read_text()
    hosts.requests.clear()
    venv.run(f"{wrapper} install trainer {H100}").expect(0)
    assert not hosts.requests
    for torch in ("2.6.0", "2.8.0"):
        venv.run(f"{wrapper} install torch=={torch} {H100}").expect(0)
        assert (venv.installed["torch"], built_for(venv, "flash_attn")) == (torch, torch[:3])
    assert not venv.builds


def test_an_installed_torch_is_not_moved_for_a_wheel(venv):
    venv.run(f"pip install torch==2.9.1 {H100}").expect(0)
    venv.run(f"pip install flash-attn --prebuilt publishers --dry-run {H100}").expect(0, "the nearest is")
    venv.project.run(f"lock - --keep-torch --prebuilt astral {H100}", "flash-attn").expect(0, "2.8.3+cu.12.8.torch.2.9")


@pytest.mark.parametrize(("symbol", "code"), [("_ZN3c104keptEv", 0), ("_ZN3c104goneEv", 1)])
def test_verify_reads_the_symbols_of_the_prebuilt_wheel(lock, project, indexes, hosts, symbol, code):
    libraries = {"torch/lib/libc10.so": shared_library(exports=["_ZN3c104keptEv"])}
    torch = torch_wheel("2.8.0", "cu128", labelled=False)
    torch.files = torch.files | libraries
    indexes.folders["simple"] = [torch]
    files = {
        "natten/__init__.py": "import torch\nfrom . import _C",
        "natten/_C.abi3.so": shared_library(["libc10.so"], [symbol]),
    }
    hosts.natten([Wheel("natten", "0.21.1+torch280cu128", [], TAG, files)])
    lock("torch==2.8.0, natten").expect(0, "0.21.1+torch280cu128")
    project.run("verify").expect(code, *["c10::gone"] * code)
