import json
import shutil
import sys
from pathlib import Path

import pytest
from kit.environments import TRITON_FILES, source_files
from kit.index import Wheel, serve, status
from kit.torch_index import torch_wheel

from accelres.cli.installer_arguments import parse

WRAPPERS = {"pip": "pip install", "uv": "uv pip install"}


@pytest.fixture
def cpu(venv):
    venv.project.env["ACCELRES_GPU"] = "none"
    venv.put(torch_wheel("2.2.1", "cpu"))
    return venv


def test_the_right_build_is_chosen_and_then_held(venv, tool):
    install = f"{WRAPPERS[tool]} --gpu a100 --driver 470.182.03"
    venv.run(f"{install} torch").expect(0, "the guard is on")
    venv.run(f"{install} -U follows 'app[more]'").expect(0)
    before = venv.installed
    assert (before["torch"], before["follows"], before["helper"]) == ("2.2.1+cu118", "1", "2")
    venv.run(f"{install} needs-old").expect(1, "needs-old", "2.1.2", "2.2.1+cu118", "--allow-torch-change")
    assert venv.installed == before


def test_consent_comes_from_the_command_line_only(cpu):
    cpu.run("guard on").expect(0)
    cpu.project.write("requirements.txt", "torch==2.3.0\n")
    cpu.run("uv pip install -r requirements.txt").expect(1, "requirements.txt:1", "--allow-torch-change")
    cpu.run("uv pip install torch plain --allow-torch-change").expect(0)
    assert cpu.installed["torch"] == "2.2.1+cpu"
    for arguments, version in (
        ("needs-old --allow-torch-change", "2.1.2"),
        ("torch==2.2.1", "2.2.1"),
        ("-U torch", "2.3.0"),
    ):
        outcome = cpu.run(f"uv pip install {arguments}").expect(0)
        assert cpu.installed["torch"] == f"{version}+cpu"
    assert "needs-old 1 needs torch==2.1.2, and gets torch 2.3.0+cpu" in outcome.err


def test_upgrading_consents_to_a_rise_only_and_reinstalling_to_no_change(cpu):
    cpu.put(torch_wheel("2.2.1", "cu118"))
    install = "uv pip install --gpu a100"
    cpu.run(f"{install} -U torch==2.2.1").expect(0, "Nothing to change")
    cpu.run(f"{install} -U 'torch<2.3' needs-old").expect(1, "needs-old", "--allow-torch-change")
    cpu.run(f"{install} --keep-torch torch==2.1.2").expect(1, "2.2.1+cu118")
    for words in ("--reinstall torch", "--reinstall-package torch needs-any"):
        (cpu.site / "torch" / "__init__.py").unlink()
        cpu.run(f"{install} {words}").expect(0, "torch 2.2.1+cu118 (asked for)")
        assert (cpu.site / "torch" / "__init__.py").exists()


def test_an_index_line_or_a_setting_neither_moves_torch_nor_stops_the_install(cpu):
    cpu.project.write("requirements.txt", f"--extra-index-url {cpu.server.url}/whl/cu118\nneeds-any\n")
    cpu.run("pip install -r requirements.txt torch").expect(0, "requirements.txt:1", "cu118 index is not used")
    cpu.project.env["UV_TORCH_BACKEND"] = "cu118"
    cpu.run("uv pip install torch plain").expect(0)
    assert cpu.installed == {"torch": "2.2.1+cpu", "needs-any": "1", "plain": "2"}
    cpu.run("uv pip install --gpu a100 --torch-backend cu118 torch==2.2.1").expect(0, "torch 2.2.1+cu118, was")
    cpu.run(f"pip install --gpu a100 torch -i {cpu.server.url}/whl/cpu").expect(0, "+cpu, was", "will not use the A100")


def test_a_companion_that_does_not_fit_is_replaced(cpu):
    fitting = Wheel("torchvision", "0.17.1+cpu", ["torch==2.2.1"])
    cpu.put(Wheel("torchvision", "0.18.0+cpu", ["torch==2.3.0"]))
    with serve({"whl/cpu": [torch_wheel("2.2.1", "cpu"), fitting]}) as other:
        cpu.project.env["ACCELRES_TORCH_INDEX_URL"] = f"{other.url}/whl"
        cpu.run("uv pip install torchvision").expect(0, "0.18.0+cpu -> 0.17.1+cpu")
        cpu.run("uv pip install --reinstall torchvision").expect(0, "torchvision 0.17.1+cpu (asked for)")
    assert cpu.installed["torch"] == "2.2.1+cpu"


def test_the_triton_that_came_with_torch_is_not_overwritten_and_goes_with_it(cpu):
    vendor = torch_wheel("2.3.0a0+6ddf5cf85e.nv24.4", "cu124", labelled=False)
    cpu.put(vendor, Wheel("pytorch-triton", "3.0.0", files=TRITON_FILES), Wheel("flash-attn", "2.4.2"))
    wheel = Wheel("fused", "1", ["triton"]).save(cpu.project.path)
    cpu.run(f"uv pip install --exact ./{wheel.name} flash-attn").expect(0, "fused 1")
    cpu.run("pip install triton").expect(0, "triton is left out")
    assert cpu.installed.keys() == {"torch", "pytorch-triton", "flash-attn", "fused"}
    cpu.uv("uninstall fused").expect(0)
    cpu.lock("torch==2.3.0")
    cpu.run("install --allow-torch-change").expect(0, "- pytorch-triton", "flash-attn 2.4.2 was built for torch")


def test_what_is_satisfied_needs_no_index(cpu):
    cpu.put(Wheel("app", "1", ["plain"]), Wheel("plain", "1"))
    cpu.server.fail(".", status(403))
    cpu.run("pip install app torch").expect(0, "Nothing to change")
    assert not [path for path in cpu.server.requests if path.startswith("/simple")]


def test_the_installers_own_settings_count(cpu):
    env = cpu.project.env
    with serve({"simple": [Wheel("plain", "3", ["absent"])]}) as private:
        del env["PIP_INDEX_URL"]
        cpu.project.write(".venv/pip.conf", f"[global]\nindex-url = {private.url}/simple\nno-deps = yes\n")
        cpu.run("pip install plain").expect(0, "+ plain 3")
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(Wheel("helper", "1").save(cpu.project.path / "wheels").parent)}
    cpu.run("pip install helper").expect(0, "+ helper 1")
    env["PIP_TARGET"] = "elsewhere"
    cpu.run("pip install helper").expect(0, "unprotected")


def test_uv_takes_the_environment_that_uv_would(cpu):
    def environment(words=""):
        done = cpu.project.call(
            "sh", "-c", f"cd below && accelres uv pip install --dry-run --format json plain {words}"
        )
        return json.loads(done.expect(0).out)["environment"]

    cpu.project.write("below/file", "")
    del cpu.project.env["VIRTUAL_ENV"]
    assert environment() == environment(f"-p {cpu.site.parent.name.removeprefix('python')}") == str(cpu.prefix)
    shutil.copytree(cpu.prefix, cpu.project.path / "other", symlinks=True)
    cpu.project.env["UV_PYTHON"] = "../other"
    assert environment().endswith("other")
    del cpu.project.env["UV_PYTHON"]
    cpu.project.env |= {"UV_SYSTEM_PYTHON": "1", "PATH": f"{cpu.project.env['PATH']}:{sys.base_prefix}/bin"}
    assert not Path(environment(), "pyvenv.cfg").exists()


def test_what_was_compiled_follows_torch(cpu):
    cpu.run("uv pip install kernels").expect(0)
    cpu.run("uv pip install torch==2.3.0").expect(0, "built for another torch")
    assert cpu.seen_by("kernels")["torch"] == "2.3.0+cpu"


def test_satisfied_packages_are_left_alone_and_torchs_rules_hold(cpu):
    cpu.put(Wheel("plain", "1"))
    cpu.run("uv pip install app numpy").expect(0)
    assert (cpu.installed["plain"], cpu.installed["numpy"]) == ("1", "1.26.4")
    cpu.run("pip install -U app").expect(0, "Nothing to change")
    cpu.run("uv pip install -U app").expect(0, "plain 1 -> 2")


def test_constraints_no_deps_and_dry_run(cpu):
    cpu.project.write("mine.txt", "plain<2\n")
    cpu.project.env["PIP_CONSTRAINT"] = str(cpu.project.write("ambient.txt", "helper<2\n"))
    cpu.run("pip install --dry-run -c mine.txt app[more]").expect(0, "+ plain 1", "+ helper 1")
    wheel = Wheel("local", "1", ["absent"]).save(cpu.project.path)
    cpu.run(f"uv pip install --no-deps app needs-old ./{wheel.name}").expect(0)
    assert cpu.installed == {"torch": "2.2.1+cpu", "app": "1", "needs-old": "1", "local": "1"}


def test_hashes_in_a_file_are_checked_even_if_the_index_publishes_none(cpu):
    cpu.server.hashes = False
    cpu.project.write("wrong.txt", f"plain==1 --hash=sha256:{'0' * 64}\n")
    cpu.project.write("right.txt", f"plain==1 --hash=sha256:{Wheel('plain', '1').sha256}\n")
    cpu.run("uv pip install -r wrong.txt").expect(1, "plain", "hash")
    cpu.run("uv pip install -r right.txt helper --require-hashes").expect(1, "helper has no hash")
    cpu.run("uv pip install -r right.txt --require-hashes").expect(0, "+ plain 1")


def test_a_local_project_is_scanned_and_built_against_torch(cpu, tool):
    for file, text in source_files("mine", build_requires=["torch"], requires=["torch"]).items():
        cpu.project.write(f"mine/{file}", text)
    code = cpu.project.write("mine/mine/model.py", "import torch\nnorm = torch.nn.RMSNorm(8)\n")
    cpu.run(f"{WRAPPERS[tool]} -e ./mine").expect(1, "model.py:2", "2.2.1+cpu")
    code.unlink()
    cpu.run(f"{WRAPPERS[tool]} -e ./mine").expect(0)
    assert cpu.seen_by("mine") == {"torch": "2.2.1+cpu"}


def test_a_login_node_is_asked_for_its_gpu(venv):
    venv.project.env["SLURM_CONF"] = "slurm.conf"
    venv.run("uv pip install needs-any").expect(2, "SLURM_CONF", "--gpu")
    venv.run("uv pip install plain").expect(0)
    assert venv.installed == {"plain": "2"}
    venv.put(torch_wheel("2.2.1", "cu118"))
    assert venv.run("uv pip install needs-any").expect(0).err == ""
    venv.run("uv pip install torch==2.3.0").expect(2, "the installed torch is 2.2.1+cu118", "--gpu")


def test_other_options_and_subcommands_are_handed_on(cpu):
    cpu.run("uv pip install --no-such-option plain").expect(2, "--no-such-option")
    cpu.run("pip install --no-such-option value plain").expect(2, "no such option: --no-such-option")
    cpu.run("pip install --dry-run --quiet --report - plain").expect(0, '"download_info"')
    cpu.run("uv pip install -r pylock.toml").expect(2, "accelres install pylock.toml")
    assert cpu.run("uv -q pip install --compile-bytecode plain --link-mode copy").expect(0).out == ""
    assert (cpu.site / "plain" / "__pycache__").is_dir()
    cpu.run("pip show absent").expect(1, "absent")
    cpu.run("uv pip freeze").expect(0, "plain==2")
    cpu.run("uv pip install --target elsewhere helper").expect(0, "unprotected")
    assert (cpu.project.path / "elsewhere" / "helper").is_dir()


def test_words_are_sorted_as_the_installer_would():
    words = "-qU a --timeout 9 --no-cache-dir b --extra-index URL -rone.txt -C k=v --no-compile c --resolution=lowest"
    arguments = parse("pip", words.split())
    assert (sorted(arguments.packages), arguments.files, arguments.extra_indexes) == (list("abc"), ["one.txt"], ["URL"])
    assert arguments.handed_on == [["-q"], ["--timeout", "9"], ["-C", "k=v"], ["--no-cache-dir"], ["--no-compile"]]
    assert (arguments.upgrade_asked, arguments.ignored) == (True, [["--resolution", "lowest"]])


def test_torch_is_not_blamed_for_a_name_like_its_own(cpu):
    Wheel("torchfoo", "1", ["plain<2"]).save(cpu.project.path / "wheels")
    outcome = cpu.run("uv pip install -f wheels torchfoo plain==2").expect(1, "torchfoo", "plain<2")
    assert "--allow-torch-change" not in outcome.text and "installed torch" not in outcome.text
