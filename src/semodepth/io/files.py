"""Care for users' files: size limits, and their names in every complaint."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semodepth.errors import InputError

MB = 2**20


@contextmanager
def about(source: object, kind: type[InputError] | None = None) -> Iterator[None]:
    """Put a file's or topic's name before any `InputError` from the block, and make it a `kind`."""
    try:
        yield
    except InputError as error:
        raise (kind or type(error))(f"{source}: {error}") from None


def read_bytes(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise InputError("this is a folder, not a file." if path.is_dir() else "no such file. Check the path.")
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{size / MB:,.0f} MB is over the limit of {limit // MB} MB. Is this the right file?")
    return path.read_bytes()


def read_text(path: Path, limit: int, *, names_files: bool = False) -> str:
    """With `names_files`, bytes that are not UTF-8 are kept as Python keeps them in file names."""
    text = read_bytes(path, limit).decode("utf-8-sig", errors="surrogateescape" if names_files else "replace")
    if "\0" in text:
        raise InputError("this is not UTF-8 text (it may be UTF-16 or binary). Save it as UTF-8.")
    return text


def printable(name: str) -> str:
    """Text that is safe to draw or encode, from a file name that may not be UTF-8."""
    return name.encode(errors="replace").decode()


def natural_order(name: str) -> tuple[str, str]:
    """A sort key under which 9 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
