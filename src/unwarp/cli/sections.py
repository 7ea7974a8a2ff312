"""`--help` lists the everyday flags first, and the rare ones under what they are about."""

import click

from unwarp import formats

#: A flag means the same in every command, so one table serves all. Any other flag is everyday.
SECTIONS = {
    "A device's events": ("--retime", "--arrival-column", "--layout", "--names", "--start"),
    "Sources that are still growing": ("--follow", "--delay", "--idle"),
    "Limits of the clocks, on which the bounds rest": (
        "--bits", "--max-rate-error", "--max-rate-change", "--min-speed", "--min-latency",
        "--max-latency",
    ),
    "How to read a file, if its content leaves that open": tuple(o.flag for o in formats.OPTIONS),
    "Other flags": ("--reference", "--same-clock", "--counter", "--cluster", "--strict"),
}  # fmt: skip


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        title_of = {flag: title for title, flags in SECTIONS.items() for flag in flags}
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *SECTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                rows[title_of.get(option.opts[-1], "Options")].append(row)
        for title, own in rows.items():
            if own:
                with formatter.section(title):
                    formatter.write_dl(own)
