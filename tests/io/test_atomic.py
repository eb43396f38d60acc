import signal
import subprocess
import sys

import pytest
from disks import full_disk

from semodepth.io.atomic import WriteError, atomic_path, remove_leftovers, write_files

KILLED = """
import os, pathlib, sys
from semodepth.io.atomic import atomic_path
with atomic_path(pathlib.Path(sys.argv[1])) as temporary:
    temporary.write_text("half")
    os.kill(os.getpid(), 9)
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_files_that_belong_together_are_replaced_together(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    write_files({a: b"old", b: b"old"})
    with full_disk(100), pytest.raises(WriteError, match=f"Could not write {b}: File too large"):
        write_files({a: b"new", b: bytes(200)})
    assert (a.read_bytes(), b.read_bytes(), names(tmp_path)) == (b"old", b"old", ["a", "b"])


def test_a_failure_inside_a_new_folder_names_the_final_place(tmp_path):
    with full_disk(100), pytest.raises(WriteError) as caught, atomic_path(tmp_path / "rig") as folder:
        write_files({folder / "image/0.png": bytes(200)})
    assert caught.value.filename == str(tmp_path / "rig/image/0.png") and not names(tmp_path)


def test_another_files_error_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), atomic_path(tmp_path / "out"):
        (tmp_path / "absent").read_bytes()


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    write_files({tmp_path / "a": b"new"})
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_killed_runs_leftovers_go_and_a_running_ones_stay(tmp_path):
    (tmp_path / ".partial-notes").mkdir()
    assert subprocess.call([sys.executable, "-c", KILLED, tmp_path / "a"]) == -signal.SIGKILL
    assert len(names(tmp_path)) == 2
    with atomic_path(tmp_path / "b") as temporary:
        temporary.write_text("whole")
        remove_leftovers(tmp_path)
    assert names(tmp_path) == [".partial-notes", "b"] and (tmp_path / "b").read_text() == "whole"
