"""The `semodepth` command."""

import io
import logging
import pkgutil
import sys
from importlib import import_module
from typing import Any

import typer

from semodepth.cli import commands, process
from semodepth.errors import InputError


class _Command(typer.core.TyperCommand):
    """Refuses a repeated option, of which only the last would count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given more than once, but takes one value. Leave one out.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Dense metric depth from a camera image and sparse radar returns.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name, cls=_Command)(import_module(f"{commands.__name__}.{_module.name}").run)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Logs go to standard error, and bad input ends in a message with no traceback.

    With no `arguments` it reads the process's own, and takes the process to be its own to tune.
    """
    if arguments is None:
        process.tune("".join(sys.argv[1:2]))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for file names that are not UTF-8
    log = logging.getLogger("semodepth")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="semodepth")
    except (InputError, OSError) as error:
        sys.exit(_report(str(error)))
    except MemoryError as error:
        sys.exit(_report(f"Out of memory ({error}). Use a smaller image, or another --device."))
    except ModuleNotFoundError as error:
        if (error.name or "semodepth").startswith("semodepth"):
            raise
        sys.exit(
            _report(
                f"This needs the {error.name!r} package, which the small install leaves out. With that install, give "
                "--weights an exported model. For everything else, run `pip install .` in your semodepth checkout."
            )
        )


def _report(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 1
