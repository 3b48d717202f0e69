import pytest

from accelres.model.errors import InputError
from accelres.support.text import decode, parse_toml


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


@pytest.mark.parametrize(("text", "hint"), [("a = 1\nb =\xa02\n", "no-break"), ("# \xa0\nb =\n", "correct that line")])
def test_a_no_break_space_that_breaks_toml_is_named(text, hint):
    with pytest.raises(InputError) as caught:
        parse_toml(text, "pyproject.toml")
    assert hint in caught.value.hint
