"""Products of small integers. An x86 CPU does twice as many of int16 at a time as of float32, and four times of int8.

The integers travel as bits in the lanes of an ordinary vector, so that `load`, `store` and `scratch` serve them too.
"""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from semodepth.ops.cpu.simd import _FLOATS, _INT, _INTS, LANES, ROUNDER, _all, _call, _lanewise, _partners

_SHORTS, _PRODUCTS = (ir.VectorType(element, 2 * LANES) for element in (ir.IntType(16), _INT))


@intrinsic
def paired(_: Any, first: Any, second: Any) -> Any:
    """Both values of each lane, rounded to int16. They must fit."""

    def emit(builder: Any, *values: Any) -> Any:
        low, high = (builder.bitcast(builder.fadd(each, _all(_FLOATS, ROUNDER)), _INTS) for each in values)
        both = builder.or_(builder.and_(low, _all(_INTS, 0xFFFF)), builder.shl(high, _all(_INTS, 16)))
        return builder.bitcast(both, _FLOATS)

    return _lanewise(emit, first, second)


@intrinsic
def add_products(_: Any, sums: Any, pairs: Any, others: Any) -> Any:
    """int32 `sums`, which start as `full(0)`, plus the dot product of each lane's two pairs."""

    def emit(builder: Any, sums: Any, *pairs: Any) -> Any:
        products = builder.mul(*(builder.sext(builder.bitcast(each, _SHORTS), _PRODUCTS) for each in pairs))
        dots = builder.add(*(_joined(builder, products, products, range(start, 2 * LANES, 2)) for start in (0, 1)))
        return builder.bitcast(builder.add(builder.bitcast(sums, _INTS), dots), _FLOATS)

    return _lanewise(emit, sums, pairs, others)


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    """The values of `add_products`' sums."""
    return _lanewise(lambda builder, lanes: builder.sitofp(builder.bitcast(lanes, _INTS), _FLOATS), sums)


@intrinsic
def add_byte_products(_: Any, pairs: Any, unsigned: Any, signed: Any) -> Any:
    """int16 `pairs`, each plus the dot product of its two uint8 and its two int8. It needs AVX2.

    A dot product saturates, and the sum wraps around.
    """

    def emit(builder: Any, *given: Any) -> Any:
        as_bytes, as_shorts, sums = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16), []
        for start in range(0, LANES, 8):  # one register
            before, *factors = (_joined(builder, each, each, range(start, start + 8)) for each in given)
            factors = [builder.bitcast(each, as_bytes) for each in factors]
            products = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", as_shorts, *factors)
            total = builder.add(builder.bitcast(before, as_shorts), products)
            # An empty instruction keeps LLVM from reordering a chain of sums, for which it has too few registers.
            sums.append(builder.asm(ir.FunctionType(as_shorts, [as_shorts]), "", "=x,0", [total], side_effect=True))
        low, high = (_joined(builder, sums[start], sums[start + 1], range(32)) for start in (0, 2))
        return builder.bitcast(_joined(builder, low, high, range(64)), _FLOATS)

    return _lanewise(emit, pairs, unsigned, signed)


@intrinsic
def sums_by_pair(_: Any, values: Any) -> Any:
    """For each of 32 values that become bytes, the sum of the 16 whose products end in the same int16."""

    def emit(builder: Any, lanes: Any) -> Any:
        for span in (16, 8, 4, 1):
            lanes = builder.fadd(lanes, _partners(builder, lanes, span))
        return lanes

    return _lanewise(emit, values)


def _joined(builder: Any, first: Any, second: Any, places: range) -> Any:
    """These places of two vectors, end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(places)), list(places)))
