"""What a live merge cannot do, said before anything is read."""

from unwarp.errors import UnwarpError
from unwarp.merging.job import Job
from unwarp.merging.stated import is_saved_map
from unwarp.merging.trace_events import EventFields
from unwarp.rules import Rule

AFTERWARDS = "Merge without --follow, once the sources have ended."


def refuse_unless_followable(job: Job) -> None:
    devices = job.devices
    for what, is_given in (
        ("--retime", any(each.retime for each in devices)),
        ("--reference", job.reference),
        ("--counter", job.counter),
        ("A host's samples", any(each.samples for each in job.hosts)),
        ("A device on another host's clock", any(each.host for each in devices)),
    ):
        if is_given:
            raise UnwarpError(None, f"{what} cannot be used with --follow", AFTERWARDS)
    for text in (*job.match, *job.rules):
        if not ((rule := Rule.parse(text)).events and rule.keys):
            cause = '--follow pairs events only by a key, as in "submit < done by id"'
            raise UnwarpError(f"rule '{text}'", cause, AFTERWARDS)
    for device in devices:
        samples = device.samples
        if samples and not EventFields.spelled(samples) and is_saved_map(samples):
            raise UnwarpError(samples, "is a saved map, which --follow cannot extend", AFTERWARDS)
        if not (samples or device.arrival_column or job.match):
            cause = "nothing ties its counter to the trace"
            raise UnwarpError(device.path, cause, "Give --samples, --arrival-column or --match.")
    if [str(name) for each in devices for name in (each.path, each.samples)].count("-") > 1:
        raise UnwarpError(None, "standard input is given twice", "Use a named pipe for one.")
