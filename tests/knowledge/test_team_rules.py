"""A team's own rules: files, pyproject.toml and entry points."""

import subprocess
import sys

import pytest

from accelres.knowledge.database import Knowledge
from accelres.model.errors import InputError

RULE = '[[bound]]\nid = "ours"\nreason = "why"\nwhen = { App_One = "< 2" }\npackage = "lib"\nneeds = "<3"\n'
FILE = f"format = 1\n{RULE}"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "team.toml").write_bytes(text.encode(encoding))
    return Knowledge.load(rule_files=[tmp_path / "team.toml"])


def ours(knowledge):
    return next(bound for bound in knowledge.bounds if bound.id == "ours")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_adds_a_normalised_rule(tmp_path, encoding):
    bound = ours(load(tmp_path, FILE.replace("\n", "\r\n"), encoding))
    assert (bound.id, bound.when, bound.package, bound.needs) == ("ours", {"app-one": "<2"}, "lib", "<3")


def test_a_rule_replaces_the_bundled_one_of_its_id(tmp_path):
    knowledge = load(tmp_path, FILE.replace("ours", "torch-numpy2"))
    assert [bound.package for bound in knowledge.bounds if bound.id == "torch-numpy2"] == ["lib"]


def test_an_inline_table_needs_no_format():
    table = {"bound": [{"id": "ours", "reason": "why", "package": "lib", "needs": "!=1.2"}]}
    assert ours(Knowledge.load(inline=[table]))[:4] == ("ours", {}, "lib", "!=1.2")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no `format` key"),
        (RULE, "no `format` key"),
        (FILE.replace("= 1", "= 2"), "has format 2"),
        (FILE.replace("[[bound]]", "[[bounds]]"), "unknown kind of rule `bounds`"),
        (FILE.replace("[[bound]]", "[bound]"), "array of tables"),
        ("format = 1\nbound = [1]", "bound number 1: must be a table"),
        (FILE.replace("needs", "need"), ":2: bound `ours`: unknown key `need`; use `needs`"),
        (FILE.replace('reason = "why"\n', ""), "`reason` is missing"),
        (FILE.replace('"<3"', '"3"'), "`needs` must be a version range"),
        (FILE.replace('"< 2"', "2"), "`when` must be a version range in quotes"),
        (FILE.replace("App_One", "lib"), "must not name `package` itself"),
        (FILE.replace('"lib"', '"lib<3"'), "`package`"),
        (FILE.replace('needs = "<3"', "steps = []"), "either `when` and `needs`, or `steps`"),
        (FILE + 'signature = "("', "`signature` is not a regular expression"),
        (FILE + 'signature = ".*"', "`signature` matches every text"),
        (FILE + 'also = "x"', "`also` needs a `signature`"),
        (FILE + 'backends = ["nvidia"]', "`backends` must name"),
        (FILE + 'severity = "fatal"', "`severity` must be error or warning"),
        (FILE + 'feature = "fsdp3"', "unknown feature 'fsdp3'"),
        (FILE + RULE, ":8: bound `ours`: `id` is used twice"),
        (FILE + "[[", "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, text, words):
    with pytest.raises(InputError) as raised:
        load(tmp_path, text)
    assert "team.toml" in str(raised.value)
    assert words in str(raised.value)
    assert raised.value.hint


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    def install(source):
        info = tmp_path / "team_rules-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: team-rules\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[accelres.rules]\nteam = team_rules:RULES\n")
        (tmp_path / "team_rules.py").write_text(f"import pathlib\nHERE = pathlib.Path(__file__).parent\n{source}")
        (tmp_path / "team.toml").write_text(FILE)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("team_rules", None)


@pytest.mark.parametrize("value", ["HERE / 'team.toml'", "[str(HERE / 'team.toml')]", "lambda: HERE.glob('*.toml')"])
def test_an_entry_point_adds_rules(plugin, value):
    plugin(f"RULES = {value}")
    assert ours(Knowledge.load()).package == "lib"


@pytest.mark.parametrize("source", ["raise RuntimeError('broken')", "RULES = 3"])
def test_a_broken_entry_point_is_named(plugin, source):
    plugin(source)
    with pytest.raises(InputError, match=r"entry point `team`"):
        Knowledge.load()


def test_the_bundled_rules_load_without_slow_modules():
    code = "import sys, accelres.knowledge.database as base; base.Knowledge.load().bounds; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tomllib", "tomli", "importlib.metadata", "accelres.knowledge.rule_format"} & set(loaded)
