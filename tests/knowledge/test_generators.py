"""Each generator of index_data runs on a small sample of the real index, and agrees with the table that it made."""

import importlib
import json
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import pytest
from packaging.version import Version

from accelres.index.client import IndexConfig, PackageIndex
from accelres.knowledge.api_table import ApiTable
from accelres.knowledge.database import Knowledge
from accelres.knowledge.release_dates import release_dates
from accelres.knowledge.tables import bundled_tables
from accelres.model.target import Platform, Target

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


@pytest.fixture
def index(tmp_path):
    with PackageIndex(IndexConfig.default(tmp_path), Target("3.12", Platform.parse("linux"))) as opened:
        yield opened


def bundled(table, **keys):
    return [record for record in bundled_tables().load(table)["records"] if keys.items() <= record.items()]


def test_the_refresh_runs_every_generator(script):
    generators = {path.name for pattern in ("mine_*.py", "refresh_*.py") for path in SCRIPTS.glob(pattern)}
    assert set(script("refresh_knowledge").GENERATORS) == generators - {"refresh_knowledge.py"}


def test_a_refresh_that_failed_goes_on_and_only_then_sets_the_date(script, tmp_path):
    log, date_file, first, second = (tmp_path / name for name in ("log", "date.json", "first.py", "second.py"))
    date_file.write_text('{"date": "2020-01-01"}')
    first.write_text(f"open({str(log)!r}, 'a').write('ran ')")
    second.write_text("raise SystemExit(1)")

    def refresh():
        code = script("refresh_knowledge").refresh([first, second], tmp_path / "work", date_file)
        return code, log.read_text(), json.loads(date_file.read_text())["date"]

    assert refresh() == (1, "ran ", "2020-01-01")
    second.write_text("")
    assert refresh() == (0, "ran ", date.today().isoformat())
    assert refresh()[1] == "ran ran "


def test_a_generated_cap_ends_before_the_release_that_failed(script):
    lesson = {"package": "app", "versions": "<=1", "provider": "base", "needs": "<=2.15.0", "reason": "it broke"}
    pins = {"before": {"app": "1", "base": "2.17.0"}, "after": {"app": "1", "base": "2.15.0"}}
    outcome = {"package": "app", "torch": "alone", "day": "2025-01-01", "lessons": [lesson], **pins}
    ((_, rule),) = script("mine_imports").rules_of(outcome | {"next": {"base": "2.16.0"}})
    assert (rule["when"], rule["needs"]) == ({"app": "<=1"}, "<2.16.0")


@pytest.mark.live
def test_torch_builds(script, index):
    generator = script("refresh_torch_builds")
    wheels = generator.releases(index, "torch")["1.13.1"]
    records = [generator.release_record(index, wheels) for _ in ("read", "remembered")]
    assert records == 2 * bundled("pypi.json", version="1.13.1")


@pytest.mark.live
def test_companions(script, index):
    generator = script("mine_companions")
    wheels = generator.releases(index, "torchvision")["0.20.1"]
    record = generator.release_record("torchvision", wheels, generator.read_release(index, "torchvision", wheels))
    assert [record] == bundled("companions/torchvision.json", version="0.20.1")


@pytest.mark.live
def test_gpu_wheels(script, index):
    assert script("mine_gpu_wheels").runs(index, "spconv-cu120") == bundled("gpu_wheels.json", package="spconv-cu120")


@pytest.mark.live
def test_api_history(script, index, monkeypatch):
    generator = script("mine_api")
    sample = {Version("0.20.1"): generator.wheels(index, "torchvision")[Version("0.20.1")]}
    monkeypatch.setattr(generator, "wheels", lambda index, package: sample)
    table = generator.mine(index, "torchvision")
    assert list(map(str, ApiTable(table).releases)) == ["0.20.1"]
    assert b"resnet50" in table


@pytest.mark.live
def test_modules(script, index):
    record, _ = script("mine_modules").read_package(index, "python-dateutil")
    assert record["modules"] == ["dateutil"]


@pytest.mark.live
def test_release_dates(script, index):
    mined = script("mine_dates").record(index, "peft")["releases"].split()
    assert f"0.10.0@{release_dates(bundled_tables(), 'peft')['0.10.0']}" in mined


@pytest.mark.live
def test_readings(script, index, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELRES_CACHE_DIR", str(tmp_path / "cache"))
    assert list(script("mine_readings").records(index, "sympy", ["1.14.0"])) == bundled(
        "readings.json", package="sympy", series="1.14"
    )


@pytest.mark.live
def test_imports(script, tmp_path, monkeypatch):
    generator = script("mine_imports")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCELRES_CACHE_DIR", str(tmp_path / "cache"))
    with ExitStack() as stack:
        outcome = generator.try_package("six", "", generator.ALONE, generator.Tester(stack))
    assert (outcome.get("error"), outcome["lessons"], list(outcome["after"])) == (None, [], ["six"])
    assert generator.next_release("six", "1.15.0") == "1.16.0"


def test_a_cap_ends_with_the_last_release_that_is_known_to_need_it():
    caps = [bound for bound in Knowledge.load().bounds if "<" in bound.needs and bound.when and not bound.adds]
    open_ended = [cap.id for cap in caps if not any("<" in each or "==" in each for each in cap.when.values())]
    assert caps and open_ended == []
