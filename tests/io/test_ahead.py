import threading

import pytest

from semodepth.io.ahead import ahead


def test_items_keep_their_order_and_are_made_in_another_thread():
    made = list(ahead((number, threading.get_ident()) for number in range(20)))
    assert [number for number, _ in made] == list(range(20))
    assert threading.get_ident() not in {thread for _, thread in made}


def test_an_error_comes_after_the_items_before_it():
    items = ahead(1 / number for number in (1, 2, 0, 4))
    assert [next(items), next(items)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_it_reads_only_a_little_ahead():
    source = iter(range(100))
    items = ahead(source, most=3)
    next(items)
    items.close()
    assert next(source) <= 4
