"""The rules that ship."""

import pytest

from accelres.knowledge.database import Knowledge, bundled_entries, source_entries
from accelres.knowledge.rule_cases import failed_cases, missing_proof
from accelres.knowledge.signatures import explain_text

ENTRIES = source_entries()
KNOWLEDGE = Knowledge(ENTRIES)


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry["id"])


def test_the_compiled_rules_are_those_of_the_files():
    assert bundled_entries() == ENTRIES


def test_ids_are_unique():
    assert len(KNOWLEDGE.entries) == len(ENTRIES)


@each(ENTRIES)
def test_a_rule_has_evidence_and_behaves_as_its_cases_say(entry):
    assert missing_proof(entry) == []
    assert list(failed_cases(KNOWLEDGE, entry)) == []


@each([entry for entry in ENTRIES if "example" in entry])
def test_an_error_gets_one_answer(entry):
    for example in entry["example"]:
        assert [finding.rule for finding in explain_text(KNOWLEDGE, example)] == [entry["id"]]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "AttributeError: 'NoneType' object has no attribute 'split'",
        "TypeError: argument of type 'NoneType' is not iterable",
        "TypeError: unhashable type: 'dict'",
        "NameError: name 'logger' is not defined",
        "  File \"train.py\", line 3, in <module>\nNameError: name 'nn' is not defined",
        "from torch.distributed.device_mesh import DeviceMesh",
        "ModuleNotFoundError: No module named 'weave'",
    ],
)
def test_an_ordinary_error_is_not_blamed_on_a_package(text):
    assert explain_text(KNOWLEDGE, text) == []
