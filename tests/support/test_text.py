import pytest

from accelres.support.text import decode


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
