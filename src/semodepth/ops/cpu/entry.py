"""A kernel as a C function that any number of threads can call at once, so that a launch runs no Python.

Its one argument is a table of int64: the next task, the count of tasks, and then the kernel's arguments.
"""

import struct
import zlib
from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numba
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

Argument = torch.Tensor | bool | int | float

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
helper = register_jitable(forceinline=True, **_OPTIONS)

_HELD_AS = {"bfloat16": "uint16", "float16": "int16"}
_SCALARS = {"bool": types.boolean, "int": types.intp, "float": types.float32}


def prepare(kernel: Callable[..., None], tasks: int, arguments: Sequence[Argument]) -> tuple[Any, array]:
    """The compiled function and its table, which is valid while the arguments live."""
    words, kinds = [0, tasks], list[Any]()
    for each in arguments:
        if isinstance(each, torch.Tensor):
            if not each.is_cpu or each.is_neg():
                raise TypeError(f"{kernel.__name__} takes plain tensors on the CPU, not one on {each.device}")
            words += each.data_ptr(), *each.shape, *each.stride()
            kinds.append((each.dtype, each.ndim))
        else:
            words.append(struct.unpack("i", struct.pack("f", each))[0] if isinstance(each, float) else each)
            kinds.append(type(each))
    return _compile(kernel, tuple(kinds)), array("q", words)


@cache
def _compile(kernel: Callable[..., None], kinds: tuple[Any, ...]) -> Any:
    """One compilation serves all strides."""
    names = " ".join(f"{kind[0]}:{kind[1]}" if isinstance(kind, tuple) else kind.__name__ for kind in kinds)
    # Numba's cache follows this file and the closure's values, so one of those tells when other sources change.
    folders = Path(kernel.__code__.co_filename).parent, Path(__file__).parent
    changed = max((path.stat().st_mtime for folder in folders for path in folder.glob("*.py")), default=0)
    layout = f"{names}#{changed}"
    helper(kernel)

    def entry(table: Any) -> None:
        task: int = _claim(table)  # type: ignore[call-arg]
        while task < table[1]:
            kernel(*_arguments(table, task, layout))
            task = _claim(table)

    entry.__qualname__ = f"{kernel.__name__}_{zlib.crc32(f'{kernel.__module__} {names}'.encode()):x}"  # its cache files
    jit = partial(numba.cfunc, types.void(types.CPointer(types.int64)), **_OPTIONS)
    try:
        return jit(cache=True)(entry)
    except (RuntimeError, OSError):  # neither the package's folder nor the user's cache can be written
        return jit()(entry)


@intrinsic
def _claim(_: Any, table: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], cgutils.intp_t(1), "monotonic")

    return types.int64(table), generate


def _type_of(name: str) -> Any:
    dtype, _, rank = name.removeprefix("torch.").partition(":")
    return types.Array(getattr(types, _HELD_AS.get(dtype, dtype)), int(rank), "A") if rank else _SCALARS[name]


@intrinsic(prefer_literal=True)
def _arguments(_: Any, table: Any, task: Any, layout: Any) -> Any:
    """The task, and then what `prepare` wrote, with each tensor as an array over the same memory."""
    kinds = [types.intp, *map(_type_of, layout.literal_value.partition("#")[0].split())]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (builder.load(builder.gep(values[0], [cgutils.intp_t(place)])) for place in count(1))

        def read(kind: Any) -> Any:
            if kind == types.float32:
                return builder.bitcast(builder.trunc(next(words), cgutils.int32_t), context.get_value_type(kind))
            if not isinstance(kind, types.Array):
                return context.cast(builder, next(words), types.int64, kind)
            result = context.make_array(kind)(context, builder)
            size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            data, shape = builder.inttoptr(next(words), result.data.type), list(islice(words, kind.ndim))
            strides = [builder.mul(stride, size) for stride in islice(words, kind.ndim)]
            context.populate_array(result, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
            return result._getvalue()

        return context.make_tuple(builder, signature.return_type, [values[1], *map(read, kinds)])

    return types.BaseTuple.from_types([task, *kinds])(table, task, layout), generate
