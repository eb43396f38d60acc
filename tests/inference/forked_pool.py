"""Run as a script, with a weights folder: predicts in forked workers after the parent has used two threads."""

import multiprocessing
import sys

import numpy as np
import torch

import semodepth
from semodepth.bench import random_frame

torch.set_num_threads(2)
model, frame = semodepth.load(sys.argv[1], "cpu", "fp32"), random_frame(120, 160, 9)
expected = model.predict(frame).depth


def predict(reload):
    return (semodepth.load(sys.argv[1], "cpu", "fp32") if reload else model).predict(frame).depth


with multiprocessing.get_context("fork").Pool(1) as pool:
    for depth in pool.map_async(predict, [False, True]).get(timeout=120):
        np.testing.assert_allclose(depth, expected, rtol=1e-5)
