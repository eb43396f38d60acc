import threading

import pytest

from semodepth.io.ahead import THREADS, read_ahead


def test_results_keep_their_order_and_are_read_in_other_threads():
    read = [reading.result() for reading in read_ahead(lambda index: (index, threading.get_ident()), range(20))]
    assert [index for index, _ in read] == list(range(20))
    assert threading.get_ident() not in {thread for _, thread in read}


def test_an_error_spoils_only_its_own_result():
    readings = read_ahead(lambda index: 1 / index, (1, 0, 4))
    assert next(readings).result() == 1
    with pytest.raises(ZeroDivisionError):
        next(readings).result()
    assert next(readings).result() == 0.25


def test_it_reads_only_a_little_ahead():
    indices = iter(range(100))
    next(read_ahead(abs, indices))
    assert next(indices) == THREADS + 1
