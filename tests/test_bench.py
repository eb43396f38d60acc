import json

import pytest
from networks import tiny

from semodepth.weights import save_weights


def test_bench_reports_what_ran(cli, tmp_path):
    save_weights(tmp_path, tiny(), "")
    options = "--size", "48x64", "--returns", 5, "--runs", 3, "--precision", "fp32", "--device", "cpu"
    timing = json.loads(cli("bench", "--weights", tmp_path, *options, "--json").out)
    assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["max_ms"]
    assert (timing["device"], timing["precision"], timing["scan_backend"]) == ("cpu", "fp32", "numba")
    assert "48x64, 5 returns" in cli("bench", "--weights", tmp_path, *options).out


@pytest.mark.parametrize(("size", "cause"), [("90000x160000", "over the limit"), ("1x9", "too small"), ("9", "--size")])
def test_a_bad_size_is_refused_before_any_work(cli, size, cause):
    finished = cli("bench", "--size", size)
    assert finished.code == 1 and cause in finished.err


def test_a_repeated_option_is_refused(cli):
    finished = cli("bench", "--size", "48x64", "--size", "64x48")
    assert finished.code == 1 and "--size is given more than once" in finished.err
