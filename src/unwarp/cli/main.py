"""The `unwarp` command: finds the subcommand, and turns errors into exit codes.

A command's module defines `command`, and imports the library inside it, so that `--help`
and shell completion stay quick.
"""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from unwarp.cli.signals import obey_signals
from unwarp.cli.terminal import discard_output, printable, progress_bar
from unwarp.errors import UnwarpError

COMMANDS = (
    "check", "explain", "dump", "kdump", "fix", "merge", "sync", "order", "export", "clocks",
    "sources", "demo",
)  # fmt: skip

#: What to say when a command is given the flag that another one has for the same job.
_INSTEAD = {
    ("check", "--match"): "check only checks an order: give it with --rule.",
    ("fix", "--rule"): "fix uses an order as evidence: give it with --match.",
    ("order", "--rule"): "Give the rule as the last argument, without a flag.",
    ("dump", "--json"): "Give --format jsonl.",
    ("export", "--format"): "Choose the format with --to.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"unwarp.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {_command_advice(args[0])}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # as in `unwarp dump | head`
            discard_output()
            return 0
        except click.NoSuchOption as error:
            if advice := _INSTEAD.get((ctx.invoked_subcommand or "", error.option_name)):
                cause = f"No such option {error.option_name!r}. {advice}"
                raise click.UsageError(cause, error.ctx) from None
            raise
        return status


def _command_advice(typed: str) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(typed, COMMANDS, 1):
        return f"Did you mean {close[0]!r}?"
    if os.path.lexists(typed):
        return f"Start with: unwarp check {typed}"
    return f"The commands are {', '.join(COMMANDS)}."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unwarp", message="unwarp %(version)s")
def unwarp() -> None:
    """Check, repair and align the timestamps of traces and packet captures.

    \b
    Examples:
      unwarp check trace/
      unwarp fix trace/ -o fixed/
      unwarp demo
    """


def _fail(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(2)


def main() -> NoReturn:
    """Run the command line and exit."""
    # BLAS starts a thread for each core when NumPy is imported; nothing here gains from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator holds up to 50 MiB more, and is no faster on our batches.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(50_000)  # imports and metadata make many objects, and few cycles
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed: the next file to be opened would take its place
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "w+"))
    obey_signals()
    try:
        with progress_bar():
            status = unwarp.main(prog_name="unwarp", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except UnwarpError as error:
        _fail(str(error))
    except OSError as error:
        discard_output()  # it may be what failed, and would fail again on the way out
        _fail(f"{error.filename or 'output'}: {error.strerror or error}")
    except UnicodeEncodeError as error:
        _fail(f"{error.object!a} cannot be spelled in {error.encoding}\n  Use a UTF-8 locale.")
    except MemoryError:
        _fail("out of memory")
    gc.freeze()  # spares the last collection, which would only delay the exit
    sys.exit(status or 0)
