import json
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from kit.environments import source_files
from kit.index import Sdist, Wheel, corrupt, serve, stall, status
from kit.torch_index import torch_wheel

from accelres.environment.choosing import installed_python

A100 = "--gpu a100 --driver 535.104.05"
VENDOR = torch_wheel("2.1.2+git98a6632", "rocm6.0", labelled=False)


def test_the_lock_is_installed_as_if_from_its_index(venv, tool):
    venv.lock("torch==2.2.1, app[more], pure")
    before = venv.snapshot()
    venv.run("install --dry-run").expect(0, "Would install 5 packages", "+ torch 2.2.1+cpu")
    assert venv.snapshot() == before
    venv.run(f"install --installer {tool}").expect(0, "torch 2.2.1+cpu; the guard is on")
    assert venv.installed == venv.project.pins
    assert not list(venv.site.glob("*/direct_url.json"))
    assert not any("direct_url" in record.read_text() for record in venv.site.glob("[!p]*/RECORD"))
    before = venv.snapshot()
    venv.plain(tool, "install -r requirements.lock").expect(0)
    venv.server.requests.clear()
    venv.run("install").expect(0, "Nothing to change")
    assert (venv.snapshot(), venv.server.requests) == (before, [])


def test_a_plain_installer_puts_pypis_torch_over_another_build(venv, tool, pip_version):
    formats = ["requirements.lock", *["pylock.toml"] * (tool == "uv" or pip_version == "current")]
    for name in formats:
        venv.put(torch_wheel("2.2.1", "cu118"))
        venv.lock("torch==2.2.1", f"{A100} -o {name}")
        venv.plain(tool, f"install -r {name}").expect(0)
        assert venv.installed["torch"] == "2.2.1"


def test_paths_urls_and_commits_keep_their_origin(venv):
    project = venv.project
    for name in ("my app", "repository"):
        for file, text in source_files(name.replace(" ", "-"), requires=["plain"]).items():
            project.write(f"{name}/{file}", text)
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm start"):
        project.call("git", "-C", "repository", *command.split()).expect(0)
    url = f"{venv.server.url}/simple/helper-1-py3-none-any.whl"
    git = (project.path / "repository").as_uri()
    venv.lock(f'-e "./my app", {url}, repository @ git+{git}', "--gpu none -o pylock.toml")
    venv.run("install").expect(0)
    frozen = venv.uv("freeze").out
    assert all(line in frozen for line in (f"helper @ {url}", f"repository @ git+{git}@", "-e file://"))
    venv.run("install").expect(0, "Nothing to change")


@pytest.mark.parametrize("fault", [corrupt, status(404)])
def test_a_failed_download_changes_nothing(venv, fault):
    venv.put(Wheel("plain", "1"))
    venv.lock("torch==2.2.1, plain==2, helper")
    before = venv.snapshot()
    venv.server.fail("helper-2", fault)
    venv.run("install").expect(3, "helper-2")
    assert venv.snapshot() == before
    venv.server.heal()
    venv.run("install").expect(0, "plain 1 -> 2")


def test_ctrl_c_during_a_download_changes_nothing(venv):
    venv.lock("torch==2.2.1, helper")
    before, asked = venv.snapshot(), threading.Event()
    venv.server.fail("helper-2", lambda *request: (asked.set(), stall(*request))[1])
    command = [sys.executable, "-m", "accelres", "install"]
    with subprocess.Popen(command, cwd=venv.project.path, env=venv.project.env) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, venv.snapshot()) == (130, before)


def test_a_file_with_another_hash_is_refused_and_a_mirror_with_the_same_is_not(venv):
    venv.lock("plain==1", "--gpu none -o pylock.toml")
    venv.server.fail(".", status(404))
    with serve(
        {"true": [Wheel("plain", "1")], "false": [Wheel("plain", "1", files={"x.py": ""})]}, hashes=False
    ) as other:
        venv.run(f"install --index-url {other.url}/false").expect(1, "no file of plain 1", "hash")
        assert venv.installed == {}
        venv.run(f"install --index-url {other.url}/true").expect(0)
    assert venv.installed == {"plain": "1"}


def test_a_rerun_completes_an_interrupted_install(venv, tool, request):
    venv.lock("plain, helper")
    venv.put(Wheel("plain", "2"), Wheel("helper", "2"))
    shutil.rmtree(venv.site / "plain")
    shutil.rmtree(venv.site / "helper")
    (venv.site / "helper-2.dist-info" / "RECORD").unlink()
    sample = request.config.rootpath / "fixtures" / "formats" / "unfinished.v1.json"
    venv.project.write(".venv/.accelres/unfinished.json", sample.read_bytes())
    venv.run(f"install --installer {tool}").expect(0, "an install was interrupted")
    assert all((venv.site / name / "__init__.py").exists() for name in ("plain", "helper"))
    assert not (venv.prefix / ".accelres").exists()


def test_switching_backends_needs_consent_and_mixes_no_files(venv, tool):
    venv.lock("torch==2.2.1", A100)
    venv.run("install").expect(0, "no GPU is visible")
    venv.lock("torch==2.2.1", "--gpu mi250 --rocm 5.7 -o amd.lock")
    venv.run("install amd.lock").expect(1, "another kind of accelerator", "--allow-torch-change")
    venv.run(f"install amd.lock --allow-torch-change --installer {tool}").expect(0, "- triton")
    assert venv.installed == {"torch": "2.2.1+rocm5.7", "pytorch-triton-rocm": "2.2.0"}
    assert (venv.site / "triton" / "compiler.py").exists()
    venv.run("guard status").expect(0, "torch==2.2.1+rocm5.7")


def test_exact_removes_strays_and_restores_the_files_they_shared(venv):
    venv.lock("torch==2.2.1", A100)
    venv.run("install").expect(0)
    venv.put(*(wheel for wheel in venv.server.folders["simple"] if wheel.name == "nvidia-cublas-cu11"))
    report = json.loads(venv.run("install --exact --format json").expect(0).out)
    assert report["remove"] == [{"name": "nvidia-cublas-cu11", "version": "11"}]
    assert [change["name"] for change in report["install"]] == ["nvidia-cublas-cu12"]
    assert (venv.site / "nvidia" / "cublas" / "libcublas.so").exists()
    venv.lock("plain", "--gpu none -o other.lock")
    venv.run("install other.lock --exact").expect(1, "remove torch")
    venv.run("install other.lock --exact --allow-torch-change").expect(0)
    assert venv.installed == {"plain": "2"}
    assert not (venv.prefix / "pip.conf").exists()


def test_a_vendor_torch_is_required_and_never_replaced_unasked(venv):
    venv.put(VENDOR)
    venv.lock("torch==2.3.0", "--gpu none -o newer.lock")
    venv.run("install newer.lock").expect(1, "vendor", VENDOR.version, "--allow-torch-change")
    venv.lock("needs-any", "--gpu mi250 --keep-torch")
    venv.run("install --exact").expect(0)
    assert venv.installed == {"torch": VENDOR.version, "needs-any": "1"}
    venv.uv("uninstall torch").expect(0)
    venv.run("install").expect(1, f"to provide torch {VENDOR.version} (found none)")


def test_the_lock_must_fit_the_machine(venv):
    venv.lock("torch==2.2.1", A100)
    venv.run("install --gpu rtx5090").expect(1, "no kernels for sm_120")
    venv.run("install --gpu a100 --driver 470.182.03").expect(1, "needs driver")
    venv.lock("plain", "--gpu none --python-version 3.9 -o old.lock")
    venv.run("install old.lock").expect(1, "for Python 3.9")
    venv.lock("plain", "--gpu none --python-platform windows -o windows.lock")
    venv.run("install windows.lock").expect(1, "windows")
    assert venv.installed == {}


def test_of_several_locks_the_one_for_this_machine_is_taken(venv):
    venv.lock("torch==2.2.1", f"{A100} -o requirements.cluster.lock")
    venv.lock("torch==2.2.1", "--gpu none -o requirements.laptop.lock")
    venv.run(f"install --dry-run {A100}").expect(0, "requirements.cluster.lock")
    venv.run("install --dry-run --gpu none").expect(0, "requirements.laptop.lock")
    venv.run("install --dry-run --gpu mi250").expect(0, "requirements.laptop.lock", "cannot use this machine's")
    venv.run("install --dry-run --profile cluster").expect(0, "requirements.cluster.lock")
    venv.project.env["CUDA_HOME"] = "cuda"
    venv.run("install --dry-run").expect(2, "cannot choose", "CUDA_HOME")


def test_an_environment_is_created_if_there_is_none(venv):
    venv.lock("plain")
    shutil.rmtree(venv.prefix)
    venv.run("install --dry-run").expect(0, "Would create")
    del venv.project.env["VIRTUAL_ENV"]
    venv.run("install --dry-run").expect(0, "Would create")
    venv.run(f"install --dry-run --python 3.{sys.version_info.minor}").expect(0, "Would create")
    assert not venv.prefix.exists()
    venv.run("install").expect(0, "Created")
    assert venv.installed["plain"] == "2"
    venv.run("install --python 3.7").expect(2, "Python 3.7 is asked for", str(venv.prefix))


def test_without_a_lock(project):
    project.run("install").expect(2, "no requirements.lock", "accelres lock")
    project.write("requirements.lock", "plain==1\n")
    project.run("install").expect(2, "not a lock that accelres wrote")


def test_a_stale_lock_is_installed_with_a_warning(venv):
    venv.lock("plain")
    venv.project.write("requirements.in", "plain\nhelper\n")
    venv.run("install").expect(0, "lock-stale", "accelres lock")
    assert venv.installed == {"plain": "2"}


def test_a_new_environment_gets_the_locks_python_or_says_that_it_is_needed(venv):
    shutil.rmtree(venv.prefix)
    del venv.project.env["VIRTUAL_ENV"]
    venv.lock("plain", "--gpu none --python-version 3.13t")
    if installed_python("3.13t"):
        venv.run("install").expect(0, "Created")
    else:
        venv.run("install").expect(1, "needs Python 3.13t", "uv python install")
        assert not venv.prefix.exists()


def test_a_build_that_imports_pkg_resources_gets_a_setuptools_that_has_it(venv, tool):
    files = source_files("legacy", build_requires=["setuptools"]) | {"setup.py": "import os, pkg_resources\n"}
    tools = (Wheel("setuptools", version) for version in ("81.0.0", "82.0.0"))
    venv.server.add("simple", Sdist("legacy", "1", files=files), *tools)
    venv.lock("legacy")
    venv.run(f"install --installer {tool}").expect(0)
    assert venv.seen_by("legacy") == {"setuptools": "81.0.0"}
