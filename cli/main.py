"""The `evodb` command. Its modules import little until a command runs, to keep --help quick."""

import gc
import logging
import signal
import sys
from typing import Any

import click

from evodb.errors import EvodbError, spelling
from evodb.platforms import require_posix
from evodb.text import clean

from . import (
    auditing,
    blaming,
    databases,
    evolving,
    exchanging,
    exporting,
    kinship,
    mutations,
    reading,
    reporting,
    trials,
)
from .garbage import spare_libraries
from .output import drop_output, notice, set_encodings
from .spellings import SPELLINGS


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


class _Commands(click.Group):
    is_whole_process = False

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.is_whole_process = True  # tests call `main` instead
        return super().__call__(*arguments, **keywords)

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        # These come before parsing, which prints --help and usage errors itself.
        set_encodings()
        try:
            require_posix()
        except EvodbError as error:
            raise click.ClickException(str(error)) from None
        return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        gc.set_threshold(50_000)  # imports make many objects, and hardly any garbage
        if self.is_whole_process:
            spare_libraries()
        log, handler = logging.getLogger("evodb"), _Notices()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            with spelling(SPELLINGS):
                return super().invoke(context)
        except EvodbError as error:
            raise click.ClickException(clean(str(error))) from None
        except KeyboardInterrupt:  # Click would exit with 1, as for a failure
            notice("Interrupted.")
            sys.exit(128 + signal.SIGINT)
        except OSError as error:
            # A reader such as `head` may leave early. But a run that is cut short has failed.
            evolves = self.commands.get(context.invoked_subcommand or "") in evolving.commands
            if isinstance(error, BrokenPipeError) and not evolves:
                drop_output()
                return None
            raise click.ClickException(clean(str(error))) from None
        finally:
            log.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evodb")
def main() -> None:
    """Genetic algorithms and gene expression programming, with every event recorded in SQL.

    Start with `evodb fit data.csv --target y`, then `evodb lineage best`.
    """


_QUESTIONS = (reading, trials, auditing, blaming, mutations, kinship, reporting, exporting)
for _module in (evolving, *_QUESTIONS, exchanging, databases):
    for _command in _module.commands:
        main.add_command(_command)
