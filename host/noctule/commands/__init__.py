"""The `noctule` command. Each public module here is one subcommand, and holds it as `command`.

They import the numeric stack inside their functions, so that `--help` is quick.
"""

import importlib
import os
import pkgutil
from typing import Any

import click

from noctule.errors import InputError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return [name.replace("_", "-") for name in names if not name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            remedy = "Check the path, its permissions and the space on the disk"
            raise click.ClickException(str(InputError(error.filename, str(error.strerror), remedy))) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="noctule")
def main() -> None:
    """Tell where a bat was when it called."""
    # The matrices here are small: BLAS threads would only spin, on the cores that recording needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
