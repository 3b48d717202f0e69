"""What reaches the terminal."""

import io
import sys

from accelres.cli import output


def test_a_tree_is_drawn_in_ascii_where_the_encoding_lacks_the_lines(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n"))
    output.result("│  └─ café")
    stream.flush()
    assert stream.buffer.getvalue() == "|  `- café\n".encode("cp1252")
