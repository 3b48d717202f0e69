import pytest

from accelres.environment.dist_info import read_rows, write_note
from accelres.model.release import Installed

RECORD = 'a/b.py,sha256=abc,3\n"a/with,comma.py",,\n\na/café.py\n'


@pytest.mark.parametrize("text", [RECORD, RECORD.replace("\n", "\r\n"), "\ufeff" + RECORD, RECORD.rstrip()])
def test_a_record_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "RECORD").write_bytes(text.encode())
    assert read_rows(tmp_path) == [("a/b.py", "sha256=abc", "3"), ("a/with,comma.py", "", ""), ("a/café.py", "", "")]


def test_a_damaged_record_lists_nothing_and_is_not_overwritten(tmp_path):
    assert read_rows(tmp_path) == []
    (tmp_path / "RECORD").write_text("x" * 2**18)
    write_note(Installed("a", "1", path=str(tmp_path)), "note.json", b"{}")
    assert read_rows(tmp_path) == [] and (tmp_path / "RECORD").stat().st_size == 2**18
