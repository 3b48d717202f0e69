"""A user's file keeps every byte that an edit does not concern, and can be put back."""

import codecs
import os

import pytest

from accelres.edit.files import UserFile, all_or_nothing
from accelres.model.errors import InputError, RefusalError

SAVED = [
    *((b"", encoding) for encoding in ("utf-8", "cp1252", "utf-16-le", "utf-16-be")),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
]


def edited(path, data, old, new):
    path.write_bytes(data)
    file = UserFile(path)
    file.text = file.text.replace(old, new)
    file.save()
    return path.read_bytes()


@pytest.mark.parametrize(("mark", "encoding"), SAVED)
def test_an_edit_keeps_the_mark_the_byte_order_and_the_comments(tmp_path, mark, encoding):
    before = mark + "# caf\xe9\xa0\u2026\r\nold\r\n".encode(encoding)
    after = mark + "# caf\xe9\xa0\u2026\r\nnew\r\nnewer\r\n".encode(encoding)
    assert edited(tmp_path / "file", before, "old", "new\nnewer") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nold\r\nb\rc\n", b"a\nnew\r\nnewer\r\nb\rc\n"),
        (b"a\r\nold", b"a\r\nnew\r\nnewer"),
        (b"old", b"new\nnewer"),
        (b"old\r", b"new\rnewer\r"),
    ],
)
def test_each_line_keeps_its_own_end(tmp_path, before, after):
    assert edited(tmp_path / "file", before, "old", "new\nnewer") == after


def test_a_failure_puts_back_what_was_edited_created_or_written_by_an_inner_block(tmp_path):
    source, created, lock = tmp_path / "source", tmp_path / "created", tmp_path / "lock"
    source.write_bytes(b"a\r\n")
    lock.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), all_or_nothing() as files:
        files.open(source).text += "b\n"
        files.open(tmp_path / "." / "source").text += "c\n"
        files.open(created).text = "new\n"
        files.save()
        for old, new in (("old", "new"), ("new", "newer")):
            with all_or_nothing() as inner:
                inner.open(lock).replace(old, new)
        assert source.read_bytes() == b"a\r\nb\r\nc\r\n"
        assert files.changed == (str(source), str(created))
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"source": b"a\r\n", "lock": b"old"}


def test_a_change_from_elsewhere_outlives_a_save_and_a_failure(tmp_path):
    (path := tmp_path / "file").write_bytes(b"a\r\n")
    with pytest.raises(KeyboardInterrupt), all_or_nothing() as files:
        files.open(path).text += "ours\n"
        assert not files.save()
        path.write_bytes(b"a\r\nours\r\ntheirs\r\n")
        files.open(path).text = "a\nours>=1\n"
        assert files.save()
        assert path.read_bytes() == b"a\r\nours>=1\r\ntheirs\r\n"
        path.write_bytes(b"first\r\n" + path.read_bytes())
        raise KeyboardInterrupt
    assert path.read_bytes() == b"first\r\na\r\ntheirs\r\n"


@pytest.mark.parametrize("theirs", [b"a\nours<2\n", b"b\n", None], ids=["same line", "older buffer", "deleted"])
def test_a_change_to_the_line_that_we_edited_stops_the_command_and_stays(tmp_path, theirs):
    (path := tmp_path / "file").write_bytes(b"a\n")
    with pytest.raises(RefusalError, match="not overwritten") as raised, all_or_nothing() as files:
        files.open(path).text += "ours\n"
        files.save()
        path.write_bytes(theirs) if theirs else path.unlink()
        files.save()
    assert (path.read_bytes() if path.exists() else None) == theirs
    assert "was not put back" in raised.value.hint


def test_no_lock_is_written_if_one_has_changed_since_it_was_read(tmp_path):
    (tmp_path / "second").write_text("checked out meanwhile")
    with pytest.raises(RefusalError), all_or_nothing() as files:
        files.open(tmp_path / "first").replace(None, "new")
        files.open(tmp_path / "second").replace("old", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"second": "checked out meanwhile"}


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can write as another user")
def test_a_file_keeps_its_owner(tmp_path):
    (path := tmp_path / "file").touch()
    os.chown(path, 1234, 5678)
    edited(path, b"old", "old", "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_file_whose_bytes_would_be_lost_is_not_saved(tmp_path):
    data = "old\r\n".encode("utf-16") + b"ab\n"
    with pytest.raises(InputError, match="not valid text"):
        edited(tmp_path / "file", data, "old", "new")
    assert (tmp_path / "file").read_bytes() == data
