"""A disk that fills up."""

import resource
from contextlib import contextmanager


@contextmanager
def full_disk(size):
    """No file of this process may grow past `size` bytes, as after `ulimit -f`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
