"""The operators on a CPU, against the reference."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ops.cases import OPERATORS, check, problem

from semodepth import InputError, ops
from semodepth.ops import backends, reference
from semodepth.ops.conv import conv
from semodepth.ops.cpu import launch
from semodepth.ops.layout import visiting_order
from semodepth.ops.scan import scan

each_operator = pytest.mark.parametrize("name", OPERATORS)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_directions_read_the_map_as_the_paper_says():
    lr, rl, tb, bt = visiting_order(6, 3, 4).tolist()
    assert (lr, rl, tb, bt) == ([0, 1, 2, 3, 4, 5], [2, 1, 0, 5, 4, 3], [0, 3, 1, 4, 2, 5], [3, 0, 4, 1, 5, 2])


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))
def test_the_reference_visits_in_that_order(height, width, directions):
    (_, order, _), (_, undo, _) = reference.indices(torch.empty(1, height * width, directions, 1), width)
    assert order.T.tolist() == visiting_order(height * width, width, directions).tolist()
    assert torch.equal(undo, order.argsort(0))


def test_the_reference_agrees_with_mambapy():
    mamba = pytest.importorskip("mambapy.mamba")
    tensors, _ = problem("selective_scan", 1, 63)
    theirs = mamba.MambaBlock.selective_scan(None, *tensors, torch.zeros(40))
    torch.testing.assert_close(reference.selective_scan(*tensors), theirs, rtol=1e-4, atol=1e-4)


def test_the_reference_convolution_is_conv1d():
    (x, weight, bias), _ = problem("causal_conv_silu", 1, 9, directions=1)
    plain = torch.nn.functional.conv1d(x[:, :, 0].mT, weight[0, :, None], bias[0], padding=3, groups=40)[..., :9]
    torch.testing.assert_close(reference.causal_conv_silu(x, weight, bias)[:, :, 0], torch.nn.functional.silu(plain.mT))


@each_operator
@pytest.mark.parametrize(("height", "width"), [(1, 1), (7, 9), (57, 100)])
def test_awkward_lengths(name, height, width):
    check(name, *problem(name, height, width, batch=1, channels=33, states=3))


@each_operator
@given(
    height=st.integers(1, 9),
    width=st.integers(1, 9),
    sizes=st.fixed_dictionaries(
        {
            "batch": st.integers(1, 2),
            "directions": st.integers(1, 4),
            "channels": st.integers(1, 70),
            "states": st.sampled_from([1, 8, 16, 35]),
            "taps": st.integers(1, 5),
        }
    ),
)
def test_any_shape(name, height, width, sizes):
    check(name, *problem(name, height, width, **sizes))


@each_operator
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes(name, dtype):
    check(name, *problem(name, 7, 9, dtype=dtype))


@each_operator
def test_the_backend_for_other_devices(name, monkeypatch):
    monkeypatch.setitem(backends._MODULES, "numba", backends._MODULES["torch"])
    check(name, *problem(name, 7, 11, dtype=torch.bfloat16))
    assert [ops.scan_backend(device) for device in ("cpu", "mps")] == ["numba", "torch"]


@each_operator
@pytest.mark.parametrize("openmp", [True, False])
def test_threads_share_wide_layers(name, threads, monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr("semodepth.ops.cpu.launch._openmp", lambda: None)
    threads(3)
    check(name, *problem(name, 13, 13, batch=1, directions=2, channels=600, states=2))


def test_steps_from_tiny_to_huge():
    (u, delta, A, B, C), _ = problem("selective_scan", 1, 200)
    for scale in (0.0, 1e-6, 1e4):
        check("selective_scan", [u, delta * scale, A, B, C], [])
    tensors, extra = problem("gated_scan", 7, 9)
    tensors[1], tensors[6] = tensors[1] * 100, tensors[6] * 100
    check("gated_scan", tensors, extra)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("poisoned", [0, 1])
def test_nan_reaches_only_later_steps_of_its_channel(dtype, poisoned):
    tensors, _ = problem("selective_scan", 1, 70, dtype=dtype)
    tensors[poisoned][0, 40, 7] = torch.nan
    expected = torch.zeros(2, 70, 40, dtype=torch.bool)
    expected[0, 40:, 7] = True
    assert torch.equal(ops.selective_scan(*tensors).isnan(), expected)


def test_denormals_work_again_after_a_scan():
    ops.selective_scan(*problem("selective_scan", 1, 5)[0])
    assert torch.tensor(1e-38) / 100 > 0


def test_transposed_and_expanded_inputs():
    (u, delta, A, B, C), _ = problem("selective_scan", 1, 40)
    check(
        "selective_scan",
        [u.mT.contiguous().mT, delta[..., :1].expand_as(u), A, B[:1].expand_as(B), C.double().float()],
        [],
    )


@each_operator
def test_nothing_to_scan(name):
    tensors, extra = problem(name, 2, 3, batch=0)
    y = getattr(ops, name)(*(tensor.requires_grad_() for tensor in map(torch.clone, tensors)), *extra)
    y.sum().backward()
    assert y.shape == tensors[0].shape


@each_operator
def test_every_wrong_shape_is_refused(name):
    tensors, extra = problem(name, 2, 3)
    for wrong in range(1, len(tensors)):
        with pytest.raises(InputError, match="must be"):
            getattr(ops, name)(*(t[1:] if i == wrong else t for i, t in enumerate(tensors)), *extra)


def test_a_width_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="rows of width 4"):
        ops.gated_scan(*problem("gated_scan", 2, 3)[0], 4)


def test_opcheck():
    tensors = [tensor.clone().requires_grad_() for tensor in problem("gated_scan", 5, 7, channels=8)[0]]
    torch.library.opcheck(scan, (*tensors, 7, True))
    torch.library.opcheck(scan, (tensors[0], tensors[1].detach().abs(), *tensors[2:5], None, None, None, 7, False))
    torch.library.opcheck(conv, (tensors[0], tensors[2], tensors[5], 7))


def test_compiled_under_autocast():
    def block(x, step, A, B, C, D, gate, bias):
        u = ops.causal_conv_silu(x @ torch.eye(40), A, D, 9)
        return ops.gated_scan(u, step, A, B, C, D, gate, bias, 9)

    tensors = [tensor.clone().requires_grad_() for tensor in problem("gated_scan", 7, 9)[0]]
    results = []
    for function in (block, torch.compile(block, backend="aot_eager", fullgraph=True)):
        with torch.autocast("cpu", torch.bfloat16):
            y = function(*tensors)
        results.append([y, *torch.autograd.grad(y.sum(), tensors)])
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(*results)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_loader_worker_can_scan():
    """In a new process, so that the fork meets none of the runtimes that other tests have loaded."""
    code = (
        "import torch; from cases import problem; from semodepth import ops\n"
        "torch.set_num_threads(2); tensors, _ = problem('selective_scan', 1, 2000)\n"
        "scan = lambda _: ops.selective_scan(*tensors); expected = scan(None)\n"
        "options = dict(collate_fn=scan, num_workers=1, timeout=60, multiprocessing_context='fork')\n"
        "assert torch.equal(next(iter(torch.utils.data.DataLoader([0], **options))), expected)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent).returncode == 0


def test_an_old_cpu_with_nowhere_to_cache():
    """Generic x86 has neither AVX-512 nor float16 instructions. The one cache locator named has no folder."""
    code = (
        "import sys, torch; from cases import *\n"
        "try: check('causal_conv_silu', *problem('causal_conv_silu', 7, 9, dtype=torch.float16))\n"
        "except ValueError as error: assert 'no float16' in str(error)\n"
        "check('gated_scan', *problem('gated_scan', 7, 9)); assert 'triton' not in sys.modules"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, env=os.environ | settings)
    assert done.returncode == 0


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_no_tensor_holds_the_state_of_every_step(backend, monkeypatch):
    monkeypatch.setitem(backends._MODULES, "numba", backends._MODULES[backend])
    tensors, _ = problem("selective_scan", 1, 256, batch=1, channels=64, states=16)
    tensors = [tensor.clone().requires_grad_() for tensor in tensors]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        ops.selective_scan(*tensors).sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 256 * 64 * 16 * 4 / 4


def fill_rows(task, tasks, source, gain, negate, out):
    for column in range(out.shape[1]):
        out[task, column] += (-gain if negate else gain) * source[task, column] + tasks


@pytest.mark.parametrize("count", [1, 3])
def test_a_launch_runs_each_task_once_on_any_strides(count, threads):
    threads(count)
    source, out = torch.arange(70).view(10, 7).T[:, ::2], torch.zeros(7, 5)
    launch.run(fill_rows, 7, source, -1.5, True, out)
    torch.testing.assert_close(out, 1.5 * source + 7)
    with pytest.raises(TypeError, match="on the CPU"):
        launch.run(fill_rows, 7, source.to("meta"), -1.5, True, out)
