"""A user's file keeps every byte that an edit does not concern, and can be put back."""

import codecs

import pytest

from accelres.edit.files import UserFile, all_or_nothing
from accelres.model.errors import InputError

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


def test_a_failure_puts_back_what_was_edited_created_or_written_by_other_code(tmp_path):
    source, created, lock = tmp_path / "source", tmp_path / "created", tmp_path / "lock"
    source.write_bytes(b"a\r\n")
    lock.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), all_or_nothing() as files:
        files.open(source).text += "b\n"
        files.open(tmp_path / "." / "source").text += "c\n"
        files.open(created).text = "new\n"
        files.open(lock)
        files.save()
        lock.write_bytes(b"new")
        assert source.read_bytes() == b"a\r\nb\r\nc\r\n"
        assert files.changed == (str(source), str(created))
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"source": b"a\r\n", "lock": b"old"}


def test_a_file_whose_bytes_would_be_lost_is_not_saved(tmp_path):
    data = "old\r\n".encode("utf-16") + b"ab\n"
    with pytest.raises(InputError, match="not valid text"):
        edited(tmp_path / "file", data, "old", "new")
    assert (tmp_path / "file").read_bytes() == data
