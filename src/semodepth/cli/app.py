"""The `semodepth` command."""

import logging
import pkgutil
import sys
from importlib import import_module

import typer

from semodepth.cli import commands
from semodepth.errors import InputError

app = typer.Typer(
    help="Dense metric depth from a camera image and sparse radar returns.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(import_module(f"{commands.__name__}.{_module.name}").run)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Logs go to standard error, and bad input ends in a message with no traceback."""
    log = logging.getLogger("semodepth")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="semodepth")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
