import codecs

import pytest

from accelres.export.editor import Editor
from accelres.install.guard.edits import rewritten
from accelres.support.text import decode, decode_exactly, encode_like

SAVED = [
    *((b"", encoding) for encoding in ("utf-8", "cp1252", "utf-16-le", "utf-16-be")),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
]


@pytest.mark.parametrize(("mark", "encoding"), SAVED)
def test_an_edit_keeps_the_mark_the_byte_order_and_the_comments(mark, encoding):
    before = mark + "# caf\xe9\xa0\u2026\r\nold\r\n".encode(encoding)
    after = mark + "# caf\xe9\xa0\u2026\r\nnew\r\n".encode(encoding)
    assert rewritten(before, lambda text: text.replace("old", "new")) == after


def test_toml_with_legacy_bytes_can_be_edited():
    data = b'# caf\xe9\n[project]\nname = "app"  # \xe0 voir\nauthors = [{ name = "Ren\xe9" }]\n'
    editor = Editor(decode_exactly(data), "pyproject.toml")
    editor.append(("tool", "uv", "constraint-dependencies"), "numpy<2")
    edited = encode_like(data, editor.text())
    assert edited.startswith(data)
    assert b'"numpy<2"' in edited


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"lib\xa0<2  # caf\xe9\r\n./caf\xc3\xa9", "lib <2  # caf\ufffd\n./caf\xe9"),
        ("lib\n# cut".encode("utf-16")[:-1], "lib\n# cu\ufffd"),
        (b"\0\0\0\0\0", "\0\ufffd"),
    ],
)
def test_any_bytes_give_text_without_surrogates(data, text):
    assert decode(data) == text
