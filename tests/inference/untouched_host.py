"""Run as a script, with a weights folder and an empty one: a program with settings of its own, which must all last."""

import ctypes
import logging
import os
import random
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

# What these do as they are imported is their own affair.
import cv2, numba, rich.style, scipy.spatial.transform, timm, torch.utils.tensorboard  # isort: skip  # fmt: skip  # noqa: E401, F401

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def is_mapped(size):
    """Whether glibc gives a block its own mapping, as a bit in the word before it says."""
    block = libc.malloc(ctypes.c_size_t(size))
    mapped = bool(ctypes.c_size_t.from_address(block - ctypes.sizeof(ctypes.c_size_t)).value & 2)
    libc.free(ctypes.c_void_p(block))
    return mapped


def state():
    backends = torch.backends
    switches = backends, backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul
    return {
        "allocator": [is_mapped(size << 20) for size in (16, 200, 2000)],
        "warning filters": list(warnings.filters),
        "environment": dict(os.environ),
        "hidden modules": [name for name, module in sys.modules.items() if module is None],
        "precision": [switch.fp32_precision for switch in switches],
        "cudnn": (backends.cudnn.enabled, backends.cudnn.benchmark, backends.cudnn.deterministic),
        "torch": (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()),
        "opencv threads": cv2.getNumThreads(),
        "denormals": bool(torch.tensor(1e-38) / 100 > 0),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "random": (random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()),
    }


def unchanged(step):
    changed = [name for name, now in state().items() if now != before[name]]
    assert not changed, f"{step} changed: {changed}"


libc.mallopt(-4, 0)  # M_MMAP_MAX: this program wants no block mapped
torch.backends.fp32_precision, torch.backends.cudnn.benchmark = "tf32", True
weights, folder = sys.argv[1], Path(sys.argv[2])
before = state()

import semodepth  # noqa: E402
from semodepth.bench import random_frame  # noqa: E402
from semodepth.simulation import write_rig  # noqa: E402
from semodepth.training import make_recipe, train  # noqa: E402

unchanged("import")
model = semodepth.load(weights)
unchanged("load")
model.predict([random_frame(48, 64, 9), random_frame(64, 48, 0)])
unchanged("predict")
write_rig(folder / "rig", range(2), height=48, width=64)
train(make_recipe("tiny", data=[{"path": str(folder / "rig")}], steps=1, batch=1), folder / "run", workers=0)
unchanged("train")
