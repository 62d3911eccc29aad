"""The ``backdoor-theory`` console script. Each command lives in its own package and loads only when it runs."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from backdoor_theory.errors import ConvergenceError, InputError

COMMANDS = {
    "predict": ("empirics.prediction", "Predict accuracy and attack success along α."),
    "formula": ("backdoor_theory.symbolic.cli", "Print or evaluate a closed form."),
    "verify": ("verification.cli", "Check every claim of the paper."),
    "reproduce": ("empirics.cli", "Train models and draw the paper's figures."),
    "audit": ("empirics.exposure.cli", "Find how little poison backdoors your own classifier."),
    "scan": ("empirics.scanning.cli", "Look for a backdoor that is already in your data."),
}


class BadInput(click.ClickException):
    exit_code = 2


class LazyGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # a redirected stream may default to one without Greek letters
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(COMMANDS[cmd_name][0]), cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except (InputError, OSError) as error:
            raise BadInput(str(error)) from error
        except ConvergenceError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"There is not enough memory for this job. {error}") from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="backdoor-theory")
def main() -> None:
    """The theory of backdoor attacks on high-dimensional linear classifiers."""
