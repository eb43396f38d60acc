"""The stopwatch that the benchmarks share."""

import statistics
import time

import torch


def median_ms(work, runs, warm_up=1):
    def once():
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    return statistics.median([once() for _ in range(warm_up + runs)][warm_up:])
