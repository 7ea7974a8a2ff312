"""The flags that state a clock's limits, shared by `sync` and `merge`."""

from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import Any

import click

from unwarp.clock.limits import Limits, steered
from unwarp.errors import UnwarpError
from unwarp.time import parse_duration, parse_frequency


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except UnwarpError as error:
            self.fail(f"{error.cause}. {error.advice}", param, ctx)
        except (ValueError, ZeroDivisionError):
            self.fail(f'"{value}" is not a number', param, ctx)


def _or_none(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: "none" if text.strip().lower() == "none" else parse(text)


#: The type of `--hz`: 125e6 or 125MHz, as a Fraction.
FREQUENCY = _Parsed("HZ", parse_frequency)

_DEFAULT = Limits()
_FLAGS = {
    "bits": ("--bits", _Parsed("N", int), "The counter's width.  [default: found, or 64]"),
    "max_rate_error_ppm": (
        "--max-rate-error",
        _Parsed("PPM", float),
        f"How far its rate may be from --hz.  [default: {steered(_DEFAULT).max_rate_error_ppm:g}; "
        f"with --no-daemon, {_DEFAULT.max_rate_error_ppm:g}]",
    ),
    "max_rate_change_ppb_s": (
        "--max-rate-change",
        _Parsed("PPB_PER_S", _or_none(float)),
        "How fast its rate may change; none: it may jump.  "
        f"[default: none; with --no-daemon, {_DEFAULT.max_rate_change_ppb_s:g}]",
    ),
    "min_speed": (
        "--min-speed",
        _Parsed("FRACTION", lambda text: float(Fraction(text))),
        "The slowest it runs when halted; 0 if it stops.  [default: 1]",
    ),
    "min_latency_ns": (
        "--min-latency",
        _Parsed("T", parse_duration),
        "The least one-way latency, such as 2us.  [default: 0ns]",
    ),
    "max_latency_ns": (
        "--max-latency",
        _Parsed("T", _or_none(parse_duration)),
        "The greatest latency of an arrival or a message.  [default: none]",
    ),
}


def limit_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the flags to a command, which gets them as `limits`: None if no flag was given."""

    @wraps(command)
    def with_limits(**options: Any) -> int:
        given = {name: value for name in _FLAGS if (value := options.pop(name)) is not None}
        stated: dict[str, Any] = {k: None if v == "none" else v for k, v in given.items()}
        stated |= {"no_daemon": True} if options.pop("no_daemon") else {}
        return command(**options, limits=Limits(**stated) if stated else None)

    text = "Nothing slewed or stepped the hosts' clocks, so a crystal's narrow limits hold."
    click.option("--no-daemon", is_flag=True, help=text)(with_limits)
    for name, (flag, kind, text) in reversed(_FLAGS.items()):
        click.option(flag, name, type=kind, help=text)(with_limits)
    return with_limits
