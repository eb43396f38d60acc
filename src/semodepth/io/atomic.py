"""Writing that leaves the old file or the whole new one, never a part, and that says which file failed and why."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

_PREFIX = ".partial-"
_WORKING_FOLDER = re.compile(re.escape(_PREFIX) + r"[a-z0-9_]{8}")  # as `mkdtemp` names them
_LOCK = ".partial-lock"


class WriteError(OSError):
    """`filename` could not be written, for the reason in `strerror`."""

    def __str__(self) -> str:
        return f"Could not write {self.filename}: {self.strerror}."


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None is replaced until all have been written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(atomic_path(path)).write_bytes(content)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same name, and move it to `path` if the block succeeds.

    The block may make a file, or a folder where `path` is absent or empty. It must raise if a write fails: Python's
    files do, but many libraries that open a path themselves do not, so take bytes from those.
    """
    with ExitStack() as stack:
        with writing(path):
            if path.exists() and not os.access(path, os.W_OK):
                raise OSError(errno.EACCES, "it is read-only")
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_leftovers_once(path.parent.absolute())
            temporary = stack.enter_context(_working_folder(path.parent)) / path.name
        try:
            yield temporary
        except OSError as error:
            failed = Path(os.fsdecode(error.filename)) if isinstance(error.filename, str | Path) else temporary
            if not failed.is_relative_to(temporary.parent):
                raise  # about some other file
            inside = failed.relative_to(temporary) if failed.is_relative_to(temporary) else ""
            raise _write_error(path / inside, error) from error
        with writing(path):
            if path.is_file() and temporary.is_file():
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())  # the old file goes only once the new one is on the disk
                shutil.copymode(path, temporary)
            temporary.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report any failure of the operating system in the block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise _write_error(path, error) from error


def remove_leftovers(folder: Path) -> None:
    """Remove the working folders that killed processes left in `folder`. A running writer's is locked, and stays."""
    for leftover in folder.glob(f"{_PREFIX}*"):
        if _WORKING_FOLDER.fullmatch(leftover.name) and not leftover.is_symlink():
            with suppress(OSError), (leftover / _LOCK).open("ab") as lock:
                if _lock(lock.fileno(), wait=False):
                    shutil.rmtree(leftover)


_remove_leftovers_once = lru_cache(maxsize=4096)(remove_leftovers)  # listing a folder for each file would be quadratic


@contextmanager
def _working_folder(parent: Path) -> Iterator[Path]:
    while True:  # another process may take the folder for a leftover just before it is locked
        with (
            tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX, ignore_cleanup_errors=True) as name,
            ExitStack() as stack,
        ):
            try:
                lock = stack.enter_context(Path(name, _LOCK).open("ab"))
            except FileNotFoundError:
                continue
            _lock(lock.fileno(), wait=True)
            if os.fstat(lock.fileno()).st_nlink:
                yield Path(name)
                return


def _lock(descriptor: int, *, wait: bool) -> bool:
    """Take a lock that ends with the process. False if it is held, or if the file system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _write_error(path: Path, error: OSError) -> WriteError:
    return WriteError(error.errno, error.strerror or str(error), str(path))
