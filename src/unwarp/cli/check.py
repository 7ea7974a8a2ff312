"""`unwarp check`: can I trust these timestamps?"""

import click

from unwarp.cli import options
from unwarp.cli.passed import warning_of_passed
from unwarp.cli.terminal import show, show_json


@options.command("check", "Say whether the timestamps can be trusted, and why.")
@options.paths
@options.rules
@options.counter
@options.cluster
@options.verbose
@options.as_json
@options.html
@click.option("--begin", metavar="T", help="The report holds the events from here, as in dump.")
@click.option("--end", metavar="T", help="And up to here. All are checked either way.")
@options.force
@click.option("--strict", is_flag=True, help="Exit with 1 on any finding, even a benign one.")
def command(
    paths: tuple[str, ...],
    rules: tuple[str, ...],
    counter: str | None,
    cluster: str | None,
    verbose: bool,
    as_json: bool,
    html: str | None,
    begin: str | None,
    end: str | None,
    force: bool,
    strict: bool,
) -> int:
    """Look for every kind of timestamp fault, and give each a verdict and a cause.

    Exits with 0 if nothing is worse than benign or loss, and with 1 for a fault or for
    something unexplained.

    \b
    Examples:
      unwarp check trace/ --html report.html
      unwarp check trace/ --rule 'queue_push < queue_pop by item' --json
    """
    from unwarp.api.check import check
    from unwarp.api.cluster import dask_cluster
    from unwarp.report.json import report_json
    from unwarp.report.text import report_text

    with dask_cluster(cluster) as executor, warning_of_passed(paths):
        report = check(
            *paths,
            rules=rules,
            counter=counter,
            executor=executor,
            html=html,
            force=force,
            begin=begin,
            end=end,
        )
    if as_json:
        show_json(report_json(report))
    else:
        show(report_text(report, verbose))
    return int(bool(report.findings) if strict else not report.ok)
