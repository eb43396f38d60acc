"""The one error that users can mend themselves."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the mend; the command line prints it with no traceback."""


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the {module.partition('.')[0]!r} package. "
            f'In your semodepth checkout, run: pip install ".[{extra}]"'
        ) from error


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in a message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
