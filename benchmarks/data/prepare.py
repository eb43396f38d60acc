"""Time `prepare` against a plain devkit loop, and then one loader worker on its targets, all on one core.

python benchmarks/data/prepare.py NUSCENES SCENE [DEVKIT_ENV/bin/python]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before the libraries count the cores

import numpy as np  # noqa: E402
from stand_in import complete  # noqa: E402

from semodepth.config import preset  # noqa: E402
from semodepth.datasets import Selection, open_dataset  # noqa: E402
from semodepth.inputs import make_inputs  # noqa: E402
from semodepth.preparation import make_plan, prepare  # noqa: E402


def time_prepare(download, scene, output):
    """Seconds for everything, from opening the tables to the last target on disk; and the plan."""
    start = time.perf_counter()
    prepare(plan := make_plan(download, output, Selection(scenes=(scene,))))
    return time.perf_counter() - start, plan


def time_loader(prepared):
    """Frames a second, in a shuffled order."""
    dataset, config = open_dataset(prepared), preset("paper")
    start = time.perf_counter()
    for index in np.random.default_rng(0).permutation(len(dataset)):
        make_inputs([dataset.sample(index, truth=True, dense=True).frame], config)
    return len(dataset) / (time.perf_counter() - start)


def main(download, scene, devkit_python=None):
    with tempfile.TemporaryDirectory() as folder:
        tables = complete(Path(download), Path(folder), scene)
        runs = [time_prepare(tables, scene, Path(folder, f"run-{run}")) for run in range(4)][1:]
        seconds, plan = statistics.median(seconds for seconds, _ in runs), runs[0][1]
        sweeps = sum(len(window) for window in plan.jobs[0].windows.values())
        dataset = open_dataset(plan.folder)
        known = np.mean([np.count_nonzero(dataset.sample(n, dense=True).dense) for n in range(len(dataset))])
        size = sum(path.stat().st_size for path in plan.folder.rglob("*.npz"))
        print(
            f"prepare: {seconds / plan.pending * 1e3:.1f} ms a target, of {sweeps / plan.pending:.0f} sweeps on average"
        )
        print(f"  {known:,.0f} pixels and {size / plan.pending / 1e6:.2f} MB a target")
        print(
            f"  estimated {plan.core_seconds / seconds:.2f} times the time "
            f"and {plan.disk_bytes / size:.2f} times the disk"
        )
        if devkit_python:
            command = [devkit_python, Path(__file__).with_name("devkit_side.py"), "accumulate", tables, scene]
            for name, per_sweep in json.loads(subprocess.check_output(command)).items():
                theirs = per_sweep * sweeps
                print(
                    f"devkit, {name}: {theirs / plan.pending * 1e3:.0f} ms a target, {theirs / seconds:.1f} times ours"
                )
        print(f"loader: {statistics.median(time_loader(plan.folder) for _ in range(3)):.0f} frames a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
