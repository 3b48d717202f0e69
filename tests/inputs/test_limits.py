"""Input past a stated limit is refused, and input at the limit is read."""

import pytest

from accelres.doctor.command import MAX_REPORT_LENGTH, diagnose_report
from accelres.inputs.collector import MAX_DEMANDS
from accelres.inputs.lines import MAX_LINES
from accelres.inputs.project import parse_pyproject
from accelres.inputs.requirements import parse_requirements
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.sync.dependencies import MAX_ADDED
from accelres.sync.dependencies import parse_requirements as parse_added


@pytest.mark.parametrize(("line", "most"), [("\n", MAX_LINES), ("lib\n", MAX_DEMANDS)])
def test_a_requirements_file(line, most):
    parse_requirements(line * most, "requirements.txt")
    with pytest.raises(InputError, match=f"more than {most:,}"):
        parse_requirements(line * (most + 1), "requirements.txt")


def test_a_pyproject():
    with pytest.raises(InputError, match="larger than 1 MiB"):
        parse_pyproject("#\n" * 2**20, "app/pyproject.toml")


def test_a_file_for_add(tmp_path):
    (file := tmp_path / "more.txt").write_text("lib\n" * MAX_ADDED)
    assert len(parse_added([], [file], editable=False)) == MAX_ADDED
    with pytest.raises(InputError, match="at once"):
        parse_added(["another"], [file], editable=False)


def test_a_log(tmp_path):
    (file := tmp_path / "log").write_text("\n" * (MAX_REPORT_LENGTH + 1))
    with pytest.raises(InputError, match="larger than 8 MiB"):
        diagnose_report(str(file), Settings(), None)
