"""Reading OSV records, from one document to a folder or a zip."""

import json
import zipfile

import pytest
from kit.osv import record

from accelres.index.advisories.files import read_path
from accelres.index.advisories.records import read_record
from accelres.model.errors import HostError, InputError

VERSIONS = ("0.9", "1.0", "1.1rc1", "1.1", "1.10", "2.0+cu126", "2.1")
YAML = """id: Y-1
affected:
- package: {ecosystem: PyPI, name: My_Lib}
  ranges:
  - {type: GIT, events: [{introduced: abc}]}
  - {type: ECOSYSTEM, events: [{introduced: 0}, {fixed: 1.10}]}
"""


def with_events(events, versions=()):
    document = record("lib", "1", versions=versions)
    document["affected"][0]["ranges"][0]["events"] = [dict([event.split()]) for event in events.split(", ")]
    return read_record(document)[0]


@pytest.mark.parametrize(
    ("events", "affected", "fix"),
    [
        ("introduced 0, fixed 1.1", "0.9 1.0 1.1rc1", "1.1"),
        ("introduced 2.0, fixed 2.1, introduced 1.0, fixed 1.1", "1.0 1.1rc1 2.0+cu126", "1.1"),
        ("introduced 1.0, fixed 1.1, introduced 1.1, fixed 2.0", "1.0 1.1rc1 1.1 1.10", "2.0"),
        ("introduced 1.0, last_affected 2.0", "1.0 1.1rc1 1.1 1.10 2.0+cu126", "None"),
        ("introduced 1.0, last_affected 1.0", "1.0", "None"),
        ("introduced 1.10", "1.10 2.0+cu126 2.1", "None"),
        ("introduced some-day, fixed 1.1", "0.9 1.0 1.1rc1", "1.1"),
    ],
)
def test_ranges(events, affected, fix):
    found = with_events(events)
    assert [version for version in VERSIONS if found.affects(version)] == affected.split()
    assert str(found.fix_for("1.0")) == fix


def test_listed_versions_stand_in_for_a_range_that_cannot_be_ordered():
    found = with_events("introduced 0, fixed some-day", versions=["1.0.0"])
    assert ([version for version in VERSIONS if found.affects(version)], found.ranges) == (["1.0"], ("==1.0.0",))


def test_withdrawn_records_and_other_ecosystems_do_not_count():
    assert read_record(record("lib", "1", withdrawn="2025-01-01T00:00:00Z")) == []
    assert read_record(json.loads(json.dumps(record("lib", "1")).replace("PyPI", "npm"))) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_and_a_zip_give_the_same(tmp_path, encoding):
    files = {"a/one.json": json.dumps(record("other", "2")), "two.yaml": YAML, "README.md": "?", ".git/x.json": "?"}
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, text in files.items():
            (tmp_path / "osv" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "osv" / name).write_text(text, encoding=encoding, newline="\r\n")
            archive.writestr(name, text.encode(encoding))
    records = read_path(tmp_path / "osv")
    assert records == read_path(tmp_path / "all.zip")
    assert (sorted(records), str(records["my-lib"][0].fix_for("1.9"))) == (["my-lib", "other"], "1.10")


@pytest.mark.parametrize("text", ["", "{", "7", '{"affected": [{"package": {"ecosystem": "PyPI"}}]}', "[" * 100_000])
def test_a_damaged_record_is_never_passed_over(tmp_path, text):
    (tmp_path / "good.json").write_text(json.dumps(record("lib", "2")))
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=r"bad\.json is not an OSV record"):
        read_path(tmp_path)


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(HostError, match="holds no advisory"):
        read_path(tmp_path)
    with pytest.raises(InputError, match="cannot read advisories"):
        read_path(tmp_path / "missing")
