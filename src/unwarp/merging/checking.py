"""Check a trace before it is merged, and undo the wraps and steps that need no guess."""

from dataclasses import replace

from unwarp.checks.counters import Counter
from unwarp.checks.diagnose import Report, diagnose
from unwarp.finding import Finding, Verdict
from unwarp.model import Stream, Trace
from unwarp.retiming.shifts import Shifts
from unwarp.values import frozen

#: Faults in what a converting writer makes afresh.
_AFRESH = ("bad-packet-bounds", "stale-index")


@frozen
class Checked:
    trace: Trace  # with the shifts
    report: Report
    ordered: set[Stream]  # the originals that need no sorting


def checked(trace: Trace, counter: Counter | None) -> Checked:
    """Each is checked on its own, since the merge settles its clock's quarrels with others.

    Its streams count one clock, so either all their shifts are made, or none.
    """
    report, found = diagnose([trace], counter)
    shifts = [shift for each in found for shift in each.shifts]
    is_plain = not any(each.verdict == Verdict.UNEXPLAINED for each in report.findings)
    undone = set()
    if is_plain and shifts and not any(shift.guess for shift in shifts):
        undone = {shift.cause for shift in shifts}
        streams = [e.stream.retimed(Shifts(e.shifts) if e.shifts else None) for e in found]
        trace = replace(trace, streams=streams)

    def cured(finding: Finding) -> Finding:
        if finding.id in undone:
            return replace(finding, verdict=Verdict.BENIGN, advice="It was undone.", remedies=())
        if finding.code in _AFRESH:
            advice = "The merged trace has this made afresh."
            return replace(finding, verdict=Verdict.BENIGN, advice=advice)
        return finding

    ordered = {e.stream.original for e in found if e.survey.is_sorted and not (undone and e.shifts)}
    return Checked(trace, replace(report, findings=list(map(cured, report.findings))), ordered)
