import pytest
from kit.environments import source_files
from kit.index import Wheel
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
