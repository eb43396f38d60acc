"""A vector of float32 for Numba, so that kernels state their vectorisation and do not hope for it.

LLVM splits a vector into the widest registers that the CPU has (AVX-512, AVX2 or NEON). Arrays of uint16 hold
bfloat16, and arrays of int16 hold float16, since Numba has neither type.
"""

import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from semodepth.errors import InputError

LANES = 32
ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_SPANS = (16, 8, 4, 2, 1)  # between the lanes that each stage of a butterfly pairs

_INT = ir.IntType(32)
_FLOATS, _HALVES, _INTS, _SHORTS, _BYTES = (
    ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.HalfType(), _INT, ir.IntType(16), ir.IntType(8))
)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def has_feature(name: str) -> bool:
    """Whether Numba compiles for a CPU with this x86 feature. Its cache is keyed on the same list."""
    named = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if named is None else named
    return f"+{name}" in features.split(",")


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


vector = Vector()


def _all(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * LANES)


def _broadcast(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, LANES), None), value, _INT(0))
    return builder.shuffle_vector(single, single, _all(_INTS, 0))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Any]:
    """Type and generate an operation on vectors, of which any may be given as a number."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vectors = [
            value if kind == vector else _broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, kinds, strict=True)
        ]
        return emit(builder, *vectors)

    return vector(*kinds), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _define(instruction: str, *operators: Any) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


# Both pass on a NaN in their first argument.
maximum = _binary(_larger)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))


@intrinsic
def full(_: Any, value: Any) -> Any:
    return _lanewise(lambda _, lanes: lanes, value)


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """Lane i is the sum of the lanes of vectors[i]. Folding them in pairs is less work than separate sums."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def fold(first: int, span: int) -> Any:
            if span == LANES:
                return builder.load(builder.gep(values[0], [_INT(first)]))
            a, b = fold(first, 2 * span), fold(first + span, 2 * span)
            low = [LANES + lane - span if lane & span else lane for lane in range(LANES)]
            halves = (ir.Constant(_INTS, [lane + shift for lane in low]) for shift in (0, span))
            return builder.fadd(*(builder.shuffle_vector(a, b, half) for half in halves))

        return fold(0, 1)

    return vector(vectors), generate


def _partners(builder: Any, lanes: Any, span: int) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.Constant(_INTS, [lane ^ span for lane in range(LANES)]))


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes = values[0]
        for span in _SPANS:
            lanes = combine(builder, lanes, _partners(builder, lanes, span))
        return builder.extract_element(lanes, _INT(0))

    return intrinsic(lambda _, lanes: (types.float32(vector), generate))


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(_larger)


@intrinsic
def hadamard(_: Any, lanes: Any) -> Any:
    """The product with Sylvester's symmetric matrix of ones and minus ones."""

    def emit(builder: Any, lanes: Any) -> Any:
        for span in _SPANS:
            signs = ir.Constant(_FLOATS, [-1.0 if lane & span else 1.0 for lane in range(LANES)])
            lanes = _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, lanes, signs, _partners(builder, lanes, span))
        return lanes

    return _lanewise(emit, lanes)


# 2^f = 1 + f P(f) for |f| <= 1/2, highest power first. It is exactly 1 at 0, so slow decays do not drift.
_EXP2 = (0.0013266971, 0.0096754597, 0.055507426, 0.24022122, 0.69314695, 1.0)
_ROUGH_EXP2 = (0.055171667, 0.24261112, 0.69326099, 0.99992807)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    result = _all(_FLOATS, coefficients[0])
    for coefficient in coefficients[1:]:
        result = _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, result, x, _all(_FLOATS, coefficient))
    return result


def _exp2_by_bits(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    rounder = _all(_FLOATS, ROUNDER)
    rounded = builder.fadd(x, rounder)
    result = _polynomial(builder, builder.fsub(x, builder.fsub(rounded, rounder)), coefficients)
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _all(_INTS, 23))
    return builder.bitcast(builder.add(builder.bitcast(result, _INTS), exponent), _FLOATS)


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2^power to a relative 2e-7."""

    def by_bits(builder: Any, x: Any) -> Any:
        for comparison, limit in (("<", _all(_FLOATS, -126.0)), (">", _all(_FLOATS, 127.0))):
            x = builder.select(builder.fcmp_ordered(comparison, x, limit), limit, x)
        return _exp2_by_bits(builder, x, _EXP2)

    def by_avx512(builder: Any, x: Any) -> Any:
        """Its instructions for the remainder and the scaling need no clamp."""
        fraction = _avx512(builder, "reduce", [x], _INT(8))
        return _avx512(builder, "scalef", [_polynomial(builder, fraction, _EXP2), builder.fsub(x, fraction)])

    return _lanewise(by_avx512 if has_feature("avx512dq") else by_bits, power)


@intrinsic(prefer_literal=True)
def rough_exp2(_: Any, power: Any, gain: Any) -> Any:
    """A constant integer times 2^power, to a relative 1e-4. The result must be within float32's normal range."""
    coefficients = [gain.literal_value * each for each in _ROUGH_EXP2]
    return _lanewise(lambda builder, x, _: _exp2_by_bits(builder, x, coefficients), power, gain)


def _avx512(builder: Any, name: str, vectors: list[Any], *constants: Any) -> Any:
    """An AVX-512 instruction on both 16-lane halves."""
    results = []
    for start in (0, 16):
        lanes = ir.Constant(ir.VectorType(_INT, 16), list(range(start, start + 16)))
        halves = [builder.shuffle_vector(whole, whole, lanes) for whole in vectors]
        unmasked = halves[0], ir.IntType(16)(-1), _INT(4)
        results.append(
            _call(builder, f"llvm.x86.avx512.mask.{name}.ps.512", halves[0].type, *halves, *constants, *unmasked)
        )
    return builder.shuffle_vector(*results, ir.Constant(_INTS, list(range(LANES))))


@intrinsic(prefer_literal=True)
def scratch(_: Any, count: Any) -> Any:
    """Room for a constant number of vectors on the stack."""

    def generate(_: Any, builder: Any, *__: Any) -> Any:
        return cgutils.alloca_once(builder, _FLOATS, size=count.literal_value)

    return types.CPointer(vector)(count), generate


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The address of array[index], and how many elements its row has from there on."""
    kind, index_kinds = signature.args[:2]
    if kind.dtype == types.int16 and _X86 and not has_feature("f16c"):  # LLVM would abort the process
        raise InputError("This CPU has no float16 instructions. Use fp32 or bf16.")
    array = context.make_array(kind)(context, builder, values[0])
    index = [
        context.cast(builder, value, index_kind, types.intp)
        for value, index_kind in zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    ]
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    return cgutils.get_item_pointer(context, builder, kind, array, index), builder.trunc(left, _INT)


def _transfer(builder: Any, address: Any, left: Any, stored: ir.VectorType, lanes: Any = None) -> Any:
    """Read a vector from a row, or write `lanes` to it, stopping at the end of the row."""
    row, slot = builder.bitcast(address, stored.as_pointer()), cgutils.alloca_once(builder, stored)
    kind = f"v{LANES}{stored.element.intrinsic_name}.p0"
    mask = builder.icmp_signed("<", ir.Constant(_INTS, list(range(LANES))), _broadcast(builder, left))
    with builder.if_else(builder.icmp_signed(">=", left, _INT(LANES)), likely=True) as (whole, part):
        with whole:
            if lanes is None:
                builder.store(builder.load(row, align=1), slot)
            else:
                builder.store(lanes, row, align=1)
        with part:
            if lanes is None:
                zeros = ir.Constant(stored, None)
                builder.store(_call(builder, f"llvm.masked.load.{kind}", stored, row, _INT(1), mask, zeros), slot)
            else:
                _call(builder, f"llvm.masked.store.{kind}", ir.VoidType(), lanes, row, _INT(1), mask)
    return builder.load(slot)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index], with zeros past the end of the row. The last axis is contiguous."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = {types.float32: _FLOATS, types.uint8: _BYTES}.get(array.dtype, _SHORTS)
        lanes = _transfer(builder, *_locate(context, builder, signature, values), stored)
        if array.dtype == types.uint8:
            return builder.uitofp(lanes, _FLOATS)
        if array.dtype == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(lanes, _INTS), _all(_INTS, 16)), _FLOATS)
        return builder.fpext(builder.bitcast(lanes, _HALVES), _FLOATS) if array.dtype == types.int16 else lanes

    return vector(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write a vector from array[index] up to the end of the row, rounding to nearest even; uint8 rounds down."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = values[2]
        if array.dtype == types.uint16:
            bits, sixteen = builder.bitcast(lanes, _INTS), _all(_INTS, 16)
            odd = builder.and_(builder.lshr(bits, sixteen), _all(_INTS, 1))
            rounded = builder.lshr(builder.add(builder.add(bits, _all(_INTS, 0x7FFF)), odd), sixteen)
            is_nan = builder.fcmp_unordered("uno", lanes, lanes)
            lanes = builder.trunc(builder.select(is_nan, _all(_INTS, 0x7FC0), rounded), _SHORTS)
        elif array.dtype == types.int16:
            lanes = builder.bitcast(builder.fptrunc(lanes, _HALVES), _SHORTS)
        elif array.dtype == types.uint8:
            lanes = builder.trunc(builder.fptosi(lanes, _INTS), _BYTES)
        _transfer(builder, *_locate(context, builder, signature, values), lanes.type, lanes)

    return types.none(array, index, vector), generate


@intrinsic
def address(_: Any, array: Any, index: Any) -> Any:
    """A pointer to array[index], whose offsets the compiler can fold into an inner loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _locate(context, builder, signature, values)[0]

    return types.CPointer(array.dtype)(array, index), generate


@intrinsic
def vector_at(_: Any, pointer: Any, index: Any) -> Any:
    """The float32 vector that lies `index` whole vectors after an `address`, with no check for the end of a row."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.load(builder.gep(builder.bitcast(values[0], _FLOATS.as_pointer()), [values[1]]), align=4)

    return vector(pointer, index), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing the vector at array[index] into the second-level cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(_locate(context, builder, signature, values)[0], cgutils.voidptr_t)
        for offset in range(0, LANES * array.dtype.bitwidth // 8, 64):
            line = builder.gep(start, [_INT(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(2), _INT(1))

    return types.none(array, index), generate


def _control_register(builder: Any, action: str, slot: Any) -> None:
    if _X86:  # other CPUs handle denormals at full speed
        _call(builder, f"llvm.x86.sse.{action}mxcsr", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormals as zero on this thread, since a decaying state passes through them. Returns the mode before."""

    def generate(_: Any, builder: Any, *__: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, _INT(0))
        _control_register(builder, "st", slot)
        before = builder.load(slot)
        builder.store(builder.or_(before, _INT(0x8040)), slot)
        _control_register(builder, "ld", slot)
        return before

    return types.int32(), generate


@intrinsic
def restore_denormals(_: Any, mode: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        _control_register(builder, "ld", cgutils.alloca_once_value(builder, values[0]))

    return types.none(types.int32), generate
