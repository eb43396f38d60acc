"""Run as a script with TRITON_INTERPRET=1, which Triton reads on import: the GPU kernels on CPU tensors."""

from unittest.mock import patch

import torch
from cases import OPERATORS, check, problem

from semodepth.ops import backends, checked, gpu

with patch.dict(backends._MODULES, numba=gpu.__name__):
    for name in OPERATORS:
        check(name, *problem(name, 1, 1, batch=1, directions=2, channels=3, states=1))
        check(name, *problem(name, 5, 7, batch=1, channels=5, states=2))
        check(name, *problem(name, 1, 3, batch=2, directions=1, channels=33, states=3, taps=2, dtype=torch.float16))
        # The interpreter's time goes by programs, so the long case has longer chunks, and carries in several rounds.
        with patch.multiple(gpu, _FORWARD_STEPS=1024, _BACKWARD_STEPS=1024, _CONV_STEPS=2048, _CARRY_STEPS=4):
            check(name, *problem(name, 57, 100, batch=1, directions=1, channels=2, states=2))

# The guard must pass right kernels.
with patch.dict(backends._MODULES, numba=checked.__name__), patch.object(checked, "PROBE_MAP", (3, 7)):
    for name in OPERATORS:
        check(name, *problem(name, 1, 2, batch=1, directions=1, channels=3, states=2))
assert not checked._failed and len(checked._passed) == 6
print("matched")
