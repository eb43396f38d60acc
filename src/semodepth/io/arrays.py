"""NPY files."""

from io import BytesIO
from math import prod
from pathlib import Path
from tokenize import TokenError

import numpy as np

from semodepth.errors import InputError
from semodepth.io.atomic import atomic_path
from semodepth.io.files import read_bytes


def read_npy(path: Path, limit: int) -> np.ndarray:
    """A read-only array. Unlike `np.load`, this allocates nothing on the header's word, and it never unpickles."""
    content = read_bytes(path, limit)
    stream, npy = BytesIO(content), np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
        if min(shape, default=0) < 0:
            raise ValueError("negative shape")
        values = np.frombuffer(content, dtype, prod(shape), stream.tell())
        return values.reshape(shape, order="F" if by_columns else "C")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"this is not a whole NPY file of numbers ({error}). Save it again with numpy.save.") from None


def encode_npy(values: np.ndarray) -> bytes:
    """`np.save` on a real file would lose the cause of a failed write."""
    np.save(stream := BytesIO(), values)
    return stream.getvalue()


def write_npy(path: Path, values: np.ndarray) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(encode_npy(values))
