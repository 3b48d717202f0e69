import configparser
import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit.index import Wheel, serve
from kit.torch_index import torch_wheel

from accelres.edit.undo import ReversibleEdit, reverted, rewritten
from accelres.environment.interpreter import read_interpreter
from accelres.install.environment import Environment
from accelres.install.guard import pip_config
from accelres.install.guard.record import Guard, HeldTorch
from accelres.install.guard.switch import arm, disarm
from accelres.knowledge.database import Knowledge
from accelres.model.build import CPU, Backend
from accelres.support.files import uv_binary

OURS = "file:///env/.accelres/pip-constraints.txt"
SHOW = "env | grep -E 'CONSTRAINT|ACCELRES_OLD' | sort"


@pytest.fixture
def cpu(venv):
    venv.put(torch_wheel("2.2.1", "cpu"))
    return venv


def test_plain_installers_keep_torch_and_build_against_it(cpu, tool):
    cpu.run("guard on").expect(0, "torch==2.2.1+cpu")
    install = cpu.pip if tool == "pip" else lambda arguments: cpu.plain("uv", arguments)
    assert install("install needs-old").code != 0
    install("install -U follows kernels").expect(0)
    assert cpu.installed == {"torch": "2.2.1+cpu", "follows": "1", "kernels": "1"}
    assert cpu.seen_by("kernels")["torch"] == "2.2.1+cpu"


def test_a_build_without_isolation_still_works(cpu, tool):
    cpu.run("guard on").expect(0)
    install = cpu.pip if tool == "pip" else lambda arguments: cpu.plain("uv", arguments)
    install("install --no-build-isolation flash-attn").expect(0)
    assert cpu.seen_by("flash_attn")["torch"] == "2.2.1+cpu"


def test_the_users_own_constraints_still_apply(cpu, tool):
    cpu.project.env["XDG_CONFIG_HOME"] = str(cpu.project.path / "config")
    cpu.project.write("config/pip/pip.conf", f"[global]\nconstraint = {cpu.project.write('a.txt', 'plain<2')}\n")
    cpu.run("guard on").expect(0)
    cpu.run("guard on").expect(0)
    if tool == "pip":
        cpu.pip("install plain").expect(0)
        assert cpu.installed["plain"] == "1"
    cpu.project.env[f"{tool.upper()}_CONSTRAINT"] = str(cpu.project.write("b.txt", "helper<2"))
    cpu.plain(tool, "install helper").expect(0)
    assert cpu.installed["helper"] == "1"
    assert cpu.plain(tool, "install needs-old").code != 0


def test_a_named_pip_configuration_keeps_its_constraints(cpu):
    line = f"constraint = {cpu.project.write('a.txt', 'plain<2')}\n"
    cpu.project.env["PIP_CONFIG_FILE"] = str(cpu.project.write("mine.conf", f"[global]\n{line}"))
    assert cpu.run("guard on").expect(0).err == ""
    cpu.plain("pip", "install --dry-run follows plain").expect(0, "follows-1 plain-1")
    cpu.project.write("mine.conf", f"[install]\n{line}")
    fix = cpu.run("guard status").expect(0, "PIP_CONFIG_FILE is set").out.rpartition("fix: ")[2]
    pip = ".venv/bin/python -m pip install --dry-run follows plain"
    cpu.project.call("sh", "-c", fix + pip).expect(0, "follows-1 plain-1")
    cpu.project.env["PIP_CONFIG_FILE"] = os.devnull
    cpu.plain("pip", "install --dry-run follows").expect(0, "follows-1")


def test_a_deleted_wheel_is_not_named_to_pip(venv):
    wheel = torch_wheel("2.1.2+git98a6632", "rocm6.0", labelled=False).save(venv.project.path)
    venv.uv(f"install {wheel}").expect(0)
    wheel.unlink()
    venv.run("guard on").expect(0)
    assert wheel.name.partition("+")[0] not in venv.pip("install plain").expect(0).text


def test_several_projects_are_restored_and_none_hides_the_settings_above(cpu):
    def guard_in(folder):
        return cpu.project.call("sh", "-c", f"cd {folder} && accelres guard on --project")

    for name in ("one/file", "two/below/file"):
        cpu.project.write(name, "")
    before = cpu.snapshot()
    guard_in("one").expect(0)
    guard_in("two").expect(0, "/one", "/two")
    guard_in("two/below").expect(1, "would hide", "two/uv.toml")
    cpu.run("guard off").expect(0)
    assert cpu.snapshot() == before


def test_off_restores_every_byte(cpu):
    cpu.project.write(".venv/pip.conf", b"# caf\xe9\r\n[global]\r\ntimeout = 9\r\n[install]\r\nconstraint: mine.txt")
    cpu.project.write("pyproject.toml", '[tool.uv]\nconstraint-dependencies = [ "plain<2" ]  # mine\n\n[tool.x]\na=1')
    before = cpu.snapshot()
    cpu.run("guard on --project").expect(0)
    armed = cpu.snapshot()
    assert cpu.uv("install needs-old").code != 0
    cpu.run("guard on --project").expect(0)
    assert cpu.snapshot() == armed
    cpu.run("guard off").expect(0, "pyproject.toml", "activate")
    assert cpu.snapshot() == before


def test_off_keeps_what_the_user_changed_meanwhile(cpu):
    script = cpu.project.read(".venv/bin/activate")
    cpu.run("guard on --project").expect(0)
    cpu.pip("config --site set install.timeout 9").expect(0)
    for name, added in ((".venv/bin/activate", "export MINE=1\n"), ("uv.toml", "offline = true\n")):
        cpu.project.write(name, cpu.project.read(name) + added)
    cpu.run("guard off").expect(0)
    assert cpu.project.read(".venv/pip.conf").split() == ["[install]", "timeout", "=", "9"]
    assert cpu.project.read(".venv/bin/activate") == script + "export MINE=1\n"
    assert cpu.project.read("uv.toml") == "offline = true\n"


def test_off_in_an_activated_shell_does_not_break_uv(cpu):
    cpu.run("guard on").expect(0)
    script = f". .venv/bin/activate && accelres guard off && {uv_binary()} pip install needs-old"
    cpu.project.call("sh", "-c", script).expect(0)
    assert cpu.installed["torch"] == "2.1.2"


@pytest.mark.parametrize("maker", ["venv", "uv"])
@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "fish", "pwsh"])
def test_deactivate_leaves_no_variables_and_a_path_is_no_command(project, shell, maker):
    if not shutil.which(shell) or not shutil.which("grep"):
        pytest.skip(f"{shell} is not installed")
    make = ["python", "-m", "venv", "--without-pip"] if maker == "venv" else [uv_binary(), "venv", "-p", "python"]
    project.call(*make, "made").expect(0)
    # Renamed afterwards, so that the odd name is in our lines only.
    odd = (project.path / "made").rename(project.path / "it's $(touch ran) `touch ran`;")
    arm(Environment(read_interpreter(odd / "bin" / "python"), {}), HeldTorch("2.2.1", Backend.parse("cu121")))
    shutil.copytree(odd, project.path / "made", symlinks=True)
    script = {"fish": "activate.fish", "pwsh": "[Aa]ctivate.ps1"}.get(shell, "activate")
    activate = f"{'source' if shell == 'fish' else '.'} {next(project.path.glob(f'made/bin/{script}'))}"
    project.env["PIP_CONSTRAINT"] = "mine.txt"
    done = project.call(shell, "-c", f"{activate}; {activate}; {SHOW}; echo ---; deactivate; {SHOW}").expect(0)
    during, after = done.out.split("---\n")
    folder = (odd / ".accelres").as_uri()
    assert f"PIP_CONSTRAINT=mine.txt {folder}/pip-constraints.txt" in during.splitlines()
    assert f"UV_CONSTRAINT={folder}/uv-constraints.txt" in during.splitlines()
    assert (after, done.err) == ("PIP_CONSTRAINT=mine.txt\n", "")
    assert not (project.path / "ran").exists()


def test_conda_gets_scripts_of_its_own(cpu):
    before = cpu.snapshot()
    interpreter = read_interpreter(cpu.prefix / "bin" / "python")._replace(kind="conda")
    arm(Environment.read(interpreter, Knowledge()), HeldTorch("2.2.1+cpu", CPU))
    on, off = (f". .venv/etc/conda/{folder}/accelres-guard.sh" for folder in ("activate.d", "deactivate.d"))
    assert cpu.project.call("sh", "-c", f"{on} && {uv_binary()} pip install needs-old").code != 0
    assert cpu.project.call("sh", "-c", f"{on}; {off}; {SHOW}").text == ""
    disarm(interpreter)
    assert cpu.snapshot() == before


def test_status_reports_drift_damage_and_overrides(cpu):
    cpu.run("guard status").expect(0, "is off")
    cpu.run("guard on").expect(0)
    cpu.uv("install needs-old").expect(0)
    report = json.loads(cpu.run("guard status --format json").expect(1, "guard-drift").out)
    assert (report["holds"]["version"], report["installed"]["version"]) == ("2.2.1+cpu", "2.1.2")
    cpu.run("guard on").expect(0, "torch===2.1.2")
    (cpu.prefix / "pip.conf").unlink()
    cpu.run("guard status").expect(1, "pip.conf: error guard-damaged")
    cpu.project.env["PIP_CONSTRAINT"] = "other.txt"
    cpu.run("guard on").expect(0, "PIP_CONSTRAINT is set")


def test_there_must_be_a_torch(venv):
    venv.run("guard on").expect(1, "no torch to guard")


def test_the_saved_record_still_reads_and_a_bad_one_is_named(venv, request):
    sample = (request.config.rootpath / "fixtures" / "formats" / "guard.v1.json").read_text()
    venv.project.write(".venv/.accelres/guard.json", sample)
    assert Guard.load(venv.prefix).to_bytes().decode() == sample
    for text, words in ((sample.replace('"version": 1', '"version": 2'), "upgrade accelres"), (sample[:50], "damaged")):
        venv.project.write(".venv/.accelres/guard.json", text)
        venv.run("guard status").expect(2, "guard.json", words)


def test_an_address_from_an_index_adds_no_option_and_reads_no_variable():
    url = "https://user:secret@a.example/${TOKEN} --no-index\n-e ."
    held = HeldTorch("2.2.1+cpu", CPU, url, url)
    assert (len(held.for_pip.split()), len(held.for_uv_builds.split())) == (3, 3)
    assert not any(word in held.for_pip + held.for_uv_builds for word in ("${", "secret"))


CONFIG_LINES = [
    *("[global]", "[install]", "", "# constraint = no", "constraint = a.txt", "constraint =", "  b.txt"),
    *("build_constraint: c.txt", "  timeout = 9", "index-url = https://a.example/%41"),
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(CONFIG_LINES), max_size=7), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_pip_configuration_gains_our_file_and_loses_nothing(lines, newline, ends):
    def read(data):
        parser = configparser.RawConfigParser()
        parser.read_string(data.decode())
        items = ((name, *item) for name in parser.sections() for item in parser.items(name))
        return {(name, key.replace("_", "-")): value.split() for name, key, value in items}

    original = (newline.join(["[global]", *lines][bool(lines[:1] == ["[install]"]) :]) + newline * ends).encode()
    try:
        before = read(original)
    except configparser.Error:
        return
    entries = dict.fromkeys(pip_config.KEYS, (OURS,))
    assert reverted(original, None, lambda text: pip_config.remove_entries(text, entries)) == original
    armed = rewritten(original, lambda text: pip_config.add_entries(text, entries))
    assert read(armed) == before | {("install", key): [*before.get(("install", key), []), OURS] for key in entries}
    assert reverted(armed, ReversibleEdit.between(original, armed), str) == original
    taken_out = read(reverted(armed, None, lambda text: pip_config.remove_entries(text, entries)))
    assert {key: value for key, value in taken_out.items() if value} == {k: v for k, v in before.items() if v}


@pytest.mark.parametrize("intruder", ["triton==2.1.0", "helper==1"])
def test_what_torch_needs_within_a_range_is_guarded_and_seen_and_repaired(venv, intruder):
    venv.server.add("simple", Wheel("triton", "2.1.0"))
    venv.project.env["ACCELRES_GPU"] = "none"
    torch = torch_wheel("2.2.1", "cpu", requires=["triton~=2.2.0", "helper>=2"])
    venv.put(torch, Wheel("triton", "2.2.0"), Wheel("helper", "2"))
    venv.run("guard on").expect(0)
    assert venv.plain("uv", f"install {intruder}").code != 0 and venv.pip(f"install {intruder}").code != 0
    venv.uv(f"install {intruder}").expect(0)
    venv.run("guard status").expect(1, f"torch needs {intruder.partition('=')[0]}")
    venv.run("uv pip install torch").expect(0)
    assert venv.installed == {"torch": "2.2.1+cpu", "triton": "2.2.0", "helper": "2"}


def test_no_installer_falls_back_to_a_companion_for_another_torch(cpu, tool):
    cpu.server.add("simple", Wheel("vllm", "0.2.5", ["torch>=2.1.1"]), Wheel("vllm", "0.8.2", ["torch==2.6.0"]))
    cpu.run("guard on").expect(0)
    assert cpu.plain(tool, "install vllm").code != 0 and "vllm" not in cpu.installed


def test_no_secret_reaches_a_more_open_file(cpu):
    settings = cpu.project.write(".venv/pip.conf", "[global]\nindex-url = http://me:s3cret@127.0.0.1:9/simple")
    settings.chmod(0o600)
    cpu.run("guard on").expect(0)
    holders = [path for path, data in cpu.snapshot().items() if data and b"s3cret" in data]
    assert settings in holders and not any(path.stat().st_mode & 0o077 for path in holders)


def test_the_guard_needs_neither_the_cache_nor_the_working_folder(venv):
    project = venv.project
    with serve({"whl/cpu": [torch_wheel("2.2.1", "cpu")]}, login="me:s3cret") as private:
        project.env["ACCELRES_TORCH_INDEX_URL"] = f"{private.url}/whl".replace("://", "://me:s3cret@")
        venv.lock("torch==2.2.1")
        elsewhere = project.write("../elsewhere/file", "").parent
        install = "accelres install ../project/requirements.lock --python ../project/.venv"
        project.call("sh", "-c", f"cd ../elsewhere && {install}").expect(0)
    for folder in (elsewhere, project.env["ACCELRES_CACHE_DIR"]):
        shutil.rmtree(folder)
    assert "WARNING" not in venv.pip("install kernels").expect(0).text
    assert venv.seen_by("kernels")["torch"] == "2.2.1+cpu"
    assert not any(data and b"s3cret" in data for data in venv.snapshot().values())
