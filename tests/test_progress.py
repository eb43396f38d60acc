import itertools
import logging
from types import SimpleNamespace

from semodepth import progress


def test_logs_now_and_then_without_a_terminal(monkeypatch, caplog):
    clock = itertools.count(0, 10)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with caplog.at_level(logging.INFO, "semodepth"):
        assert list(progress.track("abcdefg", "Training", 9, done=2, note=lambda: "loss 1")) == list("abcdefg")
        assert list(progress.track("abcdefg", "Quiet", 7, enabled=False)) == list("abcdefg")
    assert caplog.messages == ["Training: 5 of 9, 0:00:40 left, loss 1", "Training: 8 of 9, 0:00:10 left, loss 1"]


def test_draws_on_standard_error_and_leaves_standard_output_alone(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("[b]Frames", 4) as advance:
        advance(4, "[/done]")
        print("result")
    out, err = capsys.readouterr()
    assert out == "result\n"
    assert all(text in err for text in ("[b]Frames", "4/4", "[/done]"))
