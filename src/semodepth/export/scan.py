"""The scan and its convolution in standard ONNX operators. Shapes are static, and as in `semodepth.ops`."""

import numpy as np
from onnxscript import BOOL, FLOAT, INT64, graph, script

from semodepth.export.values import Value, constant, op
from semodepth.ops.layout import visiting_order


@script()
def _recurrence(
    steps: INT64, always: BOOL, start: FLOAT, visit: INT64, A: FLOAT, delta: FLOAT, drive: FLOAT, B: FLOAT, C: FLOAT
) -> FLOAT:
    """One Loop node, whatever the length. It has no division and no running product, so any step size is stable.

    The state is (maps, directions, states, channels). A Scan node would be shorter, but OpenVINO cannot run this one.
    """

    @graph()
    def advance(t: INT64, going: BOOL, h: FLOAT):  # type: ignore[no-untyped-def]  # noqa: ANN202
        rows = op.Gather(visit, t)
        added = op.Gather(drive, rows, axis=1) * op.Gather(B, rows, axis=1)
        state = op.Exp(op.Gather(delta, rows, axis=1) * A) * h + added
        y = op.MatMul(op.Gather(C, rows, axis=1), state)
        still_going = op.Identity(going)
        return still_going, state, y

    _last, ys = op.Loop(steps, always, start, body=advance)
    return ys


def scan(
    u: Value, step: Value, A: Value, B: Value, C: Value, D: Value, gate: Value, step_bias: Value,
    width: int, keep_states: bool,
) -> tuple[Value, Value]:  # fmt: skip
    batch, length, directions, channels = u.shape
    size, places = A.shape[2], _places(u, width)
    delta = step if gate is None else op.Softplus(op.Add(step, step_bias))
    y = _recurrence(
        constant(length),
        constant(True),
        op.ConstantOfShape(constant([batch, directions, size, channels])),
        constant(places),
        op.Transpose(A, perm=[0, 2, 1]),
        _rows(delta, 1, channels),
        _rows(op.Mul(delta, u), 1, channels),
        _rows(B, size, 1),
        _rows(C, 1, size),
    )
    y = _rows(op.Transpose(y, perm=[1, 0, 2, 3, 4]), channels)
    y = op.Gather(y, constant(places.ravel().argsort().reshape(places.shape)), axis=1)
    if gate is not None:
        y = op.Mul(op.Add(y, op.Mul(D, u)), _silu(gate))
    return y, op.ConstantOfShape(constant([batch, 0, directions, size, channels]))


def conv(x: Value, weight: Value, bias: Value, width: int) -> Value:
    """Each tap gathers the token so many steps back, or an added row of zeros."""
    _, length, _, channels = x.shape
    places, taps = _places(x, width), weight.shape[2]
    rows = op.Pad(_rows(x, channels), constant([0, 0, 0, 0, 1, 0]))
    z = op.Add(op.Mul(x, op.Gather(weight, constant(taps - 1), axis=2)), bias)
    for back in range(1, min(taps, length)):
        source = np.full(places.size, places.size)
        source[places[back:]] = places[:-back]
        earlier = op.Gather(rows, constant(source.reshape(places.shape)), axis=1)
        z = op.Add(z, op.Mul(earlier, op.Gather(weight, constant(taps - 1 - back), axis=2)))
    return _silu(z)


def _places(tokens: Value, width: int) -> np.ndarray:
    """(length, directions) positions among a map's `_rows`, in visiting order."""
    _, length, directions, _ = tokens.shape
    return visiting_order(length, width, directions).T * directions + np.arange(directions)


def _rows(tokens: Value, *last: int) -> Value:
    """(maps, length x directions, *last)."""
    return op.Reshape(tokens, constant([0, -1, *last]))


def _silu(x: Value) -> Value:
    return op.Mul(x, op.Sigmoid(x))
