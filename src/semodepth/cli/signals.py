"""Ending a long command in good order."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, current_thread, main_thread

import typer


@contextmanager
def stop_on_signal(advice: str) -> Iterator[Event]:
    """Yield an event for `train`, which SIGTERM or Ctrl-C sets. A second Ctrl-C interrupts at once."""
    from semodepth.training import Stopped

    stop, received = Event(), [signal.SIGTERM.value]

    def ask_to_stop(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        stop.set()

    numbers = (signal.SIGTERM, signal.SIGINT) if current_thread() is main_thread() else ()
    earlier = {number: signal.signal(number, ask_to_stop) for number in numbers}
    try:
        yield stop
    except Stopped as stopped:
        print(stopped, advice, file=sys.stderr)
        raise typer.Exit(128 + received[-1]) from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
