"""Windows's refusals to delete a loaded DLL and to rename over an open file, imitated on any system."""

import os
import sys
from pathlib import Path

from accelres.install.journal import Journal
from accelres.support.files import write_atomically


def test_a_dll_that_could_not_be_deleted_is_not_taken_for_the_next_original(tmp_path, monkeypatch):
    dll, unlink = tmp_path / "site" / "c10.dll", os.unlink
    dll.parent.mkdir()
    dll.write_text("first")
    loaded = dll.stat().st_ino

    def unlink_unless_loaded(path, *, dir_fd=None):
        if os.stat(path, dir_fd=dir_fd).st_ino == loaded:
            raise PermissionError(path)
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", unlink_unless_loaded)
    for text, end in (("second", Journal.close), ("third", Journal.undo)):
        journal = Journal(tmp_path, [dll.parent])
        journal.make_room({"torch": [dll]})
        dll.write_text(text)
        end(journal)
    assert dll.read_text() == "second"
    monkeypatch.undo()
    Journal(tmp_path, [dll.parent]).undo()
    assert not (tmp_path / ".accelres").exists()


def test_a_write_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def replace_once_closed(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_once_closed)
        patch.setattr(sys, "platform", "win32")
        write_atomically(tmp_path / "sync.json", b"new")
    assert (tmp_path / "sync.json").read_bytes() == b"new"
