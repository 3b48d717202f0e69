"""`accelres audit`, and `lock --advisories`. No test here asks OSV itself."""

import io
import json
import sys
import zipfile

import pytest
from kit.in_process import run_in_process
from kit.index import Sdist, Wheel, serve
from kit.osv import record, serve_osv

from accelres.audit import command

AUDIT = "audit --advisories osv"
NEEDS = {
    "app": ["parser"],
    "server": ["core"],
    "core 1": ["wire<2"],
    "core": ["wire"],
    "trainer": ["transformers"],
    "native 1": ["parser<2"],
}


@pytest.fixture
def here(project, monkeypatch, capfd):
    """Releases 1 to 4 of each package came out in January of 2023 to 2026."""
    wheels = [
        Wheel(name, str(v), NEEDS.get(f"{name} {v}", NEEDS.get(name, [])), uploaded=f"{2022 + v}-01-10")
        for name in ("app", "parser", "server", "core", "wire", "trainer", "transformers")
        for v in range(1, 5)
    ]
    wheels += [Wheel("native", "1", uploaded="2023-01-10"), Sdist("native", "2", uploaded="2024-01-10")]
    wheels += [Wheel("torch", version, uploaded="2025-01-10") for version in ("2.6.0", "2.7.0")]
    with serve({"simple": wheels, "own": [Wheel("secret", "1")]}, json=True) as project.server, serve_osv() as osv:
        project.osv = osv
        project.use_index(f"{project.server.url}/simple")
        project.env |= {"ACCELRES_GPU": "none", "ACCELRES_NO_VERIFY": "1", "ACCELRES_HTTP_RETRIES": "0"}
        monkeypatch.setattr(command, "API", osv.url)
        monkeypatch.setattr(command, "DUMP", f"{osv.url}/PyPI/all.zip")
        run_in_process(project, monkeypatch, capfd)
        yield project


def lock(here, requirements, *records, options=""):
    here.write("requirements.in", requirements)
    for each in records:
        here.write(f"osv/{each['id']}.json", json.dumps(each))
    return here.run(f"lock {options}").expect(0)


def packages(here, options=""):
    (audit,) = json.loads(here.run(f"{AUDIT} --format json {options}").out)["audits"]
    return {each["name"]: each for each in audit["packages"]}


def zipped(*records):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for each in records:
            archive.writestr(f"{each['id']}.json", json.dumps(each))
    return data.getvalue()


def test_it_reports_and_fixes_no_further_than_it_must(here):
    lock(here, "app==1", record("parser", "2"), record("parser", "3"), record("parser", None), record("app", "2"))
    before = here.read()
    here.run(AUDIT).expect(1, "4 known vulnerabilities in 2 of 2 packages", "to 3", "requirements.in:1", "no fix is")
    assert here.read() == before
    assert "TEST-parser-3" not in here.run(f"{AUDIT} --fix").expect(1, "TEST-app-2", "TEST-parser-None").out
    assert here.pins == {"app": "1", "parser": "3"}
    here.run("lock --check --cache-dir fresh").expect(0)


def test_a_package_that_caps_the_fix_moves_with_it(here):
    lock(here, "server==1", record("wire", "2"))
    assert packages(here)["wire"]["move"] == {"to": "2", "along": ["core 1 -> 2"], "held_by": []}
    here.run(f"{AUDIT} --fix").expect(0, "no known vulnerability in 3 packages")


def test_a_package_moves_as_far_as_its_cap_allows(here):
    lock(here, "app==1\nparser<3", record("parser", "2"), record("parser", "4"))
    move = packages(here, "--fix")["parser"]["move"]
    assert (here.pins["parser"], move["to"]) == ("2", None)
    assert "requirements.in:2" in move["held_by"][0]


@pytest.mark.parametrize(
    ("requirements", "name", "reason"),
    [("trainer==1", "transformers", "--upgrade-package transformers"), ("native", "native", "built from source")],
)
def test_a_fix_breaks_no_period_of_a_foundation_and_builds_nothing(here, requirements, name, reason):
    here.write("requirements.lock", f"{name}==1\n")
    lock(here, requirements, record(name, "2"))
    here.run(f"{AUDIT} --fix").expect(1, reason)
    assert here.pins[name] == "1"


def test_torch_moves_only_with_consent(here):
    here.write("requirements.lock", "torch==2.6.0\n")
    lock(here, "torch", record("torch", "2.7.0"), options="--torch-backend pypi")
    here.run(f"{AUDIT} --fix").expect(1, "--allow-torch-change")
    assert here.pins["torch"] == "2.6.0"
    here.run(f"{AUDIT} --fix --allow-torch-change").expect(0)
    assert here.pins["torch"] == "2.7.0"


def test_two_databases_count_once_and_any_id_ignores_both(here):
    unrated = record("parser", "2", key="PYSEC-1", vector=None, aliases=["CVE-1"])
    rated = record(
        "parser", "3", key="GHSA-a", vector=None, aliases=["CVE-1"], database_specific={"severity": "MODERATE"}
    )
    lock(here, "app==1", unrated, rated)
    (found,) = packages(here)["parser"]["vulnerabilities"]
    assert (found["id"], found["aliases"], found["severity"], found["fixed"]) == (
        "GHSA-a",
        ["CVE-1", "PYSEC-1"],
        "medium",
        "3",
    )
    here.run(f"{AUDIT} --ignore-vuln pysec-1").expect(0, "Ignored", "GHSA-a")


def test_a_stale_lock_is_audited_and_not_fixed(here):
    lock(here, "app==1", record("parser", "2"))
    here.write("requirements.in", "app==2")
    here.run(AUDIT).expect(1, "TEST-parser-2", "moves-untried")
    here.run(f"{AUDIT} --fix").expect(1, "stale")
    assert here.pins["app"] == "1"


def test_an_environment_and_a_foreign_file(here):
    here.write("osv/all.json", json.dumps([record("wire", "2"), record("torch", "2.7.0")]))
    here.write("frozen.txt", "torch==2.6.0+cu126\n")
    here.run(f"{AUDIT} frozen.txt").expect(1, "TEST-torch")
    here.run(f"{AUDIT} frozen.txt --fix").expect(2)
    for wheel in (Wheel("wire", "1"), Wheel("core", "1", ["wire<2"])):
        here.write(f"site/{wheel.name}-1.dist-info/METADATA", wheel.metadata)
    here.env["PYTHONPATH"] = str(here.path / "site")
    assert packages(here, f"--python {sys.executable}")["wire"]["move"]["held_by"] == ["core 1 needs wire<2"]


def test_an_api_gets_no_private_name_and_its_answers_are_cached(here):
    here.osv.records = [record("parser", fixed, versions=["1"]) for fixed in "23"]
    Wheel("mine", "1").save(here.path)
    lock(here, "app==1\nsecret\n./mine-1-py3-none-any.whl", options=f"--extra-index-url {here.server.url}/own")
    for options in ("", "--offline"):
        here.run(f"audit --advisories {here.osv.url} {options}").expect(1, "2 known", "Not checked", "mine, secret")
        assert sorted(query["package"]["name"] for query in here.osv.queries) == ["app", *["parser"] * 3]


def test_by_default_names_go_to_osv_only_if_all_come_from_the_public_index(here, monkeypatch):
    here.osv.records = [record("parser", "2", versions=["1"])]
    here.osv.dump = zipped(*here.osv.records)
    lock(here, "app==1")
    here.run("audit").expect(1, "TEST-parser-2", "all.zip")
    assert not here.osv.queries
    monkeypatch.setattr(command, "uv_default_index", lambda cache: f"{here.server.url}/simple")
    assert "all.zip" not in here.run("audit").expect(1, "TEST-parser-2").text
    assert {"package": {"name": "app", "ecosystem": "PyPI"}, "version": "1"} in here.osv.queries


@pytest.mark.parametrize("answer", [b"<html>log in</html>", b'{"error": "quota"}', b'{"vulns": [7]}', b"[]", b"null"])
def test_another_answer_is_not_a_clean_bill(here, answer):
    here.osv.answer = answer
    lock(here, "app==1")
    here.run(f"audit --advisories {here.osv.url}").expect(3, "--advisories")


def test_no_data_is_not_a_clean_bill(here):
    lock(here, "app==1")
    (here.path / "osv").mkdir()
    for options in ("--offline", "--advisories osv", ""):
        assert "no known" not in here.run(f"audit {options}").expect(3).text


@pytest.mark.parametrize("source", ["osv", "all.zip", "URL", "URL/PyPI/all.zip"])
def test_lock_takes_every_advisory_as_a_floor(here, source):
    here.osv.records = [record("wire", "2"), record("wire", "3", introduced="2"), record("wire", "4", key="NO")]
    here.osv.dump = here.write("all.zip", zipped(*here.osv.records)).read_bytes()
    options = f"--advisories {source.replace('URL', here.osv.url)} --ignore-vuln NO"
    lock(here, "server==1", *here.osv.records, options=options)
    assert here.pins == {"server": "1", "core": "2", "wire": "3"}


@pytest.mark.parametrize("source", ["osv", "URL"])
def test_its_settings_in_pyproject_leave_the_lock_current(here, monkeypatch, source):
    here.osv.records = [record("parser", "2", versions=["1"]), record("app", "2", versions=["1"])]
    lock(here, "app==1", *here.osv.records)
    source = source.replace("URL", here.osv.url)
    here.write("pyproject.toml", f'[tool.accelres]\nadvisories = "{source}"\nignore-vuln = ["TEST-app-2"]\n')
    monkeypatch.chdir(here.write("src/app.py", "").parent)
    here.run("audit --fix").expect(0, "Ignored")
    assert here.pins == {"app": "1", "parser": "2"}
