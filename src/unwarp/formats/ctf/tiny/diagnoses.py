"""What the reader says about a firmware's capture."""

from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Trace

#: In the environment of a capture's trace, and so of every copy of it.
FIRMWARE_KEY, LATE_READS_KEY = "unwarp_tiny", "unwarp_late_reads"

NO_PACKET = Diagnosis(
    "truncated/capture-edge",
    Verdict.BENIGN,
    "Some bytes of the capture are in no whole packet",
    "The capture starts or stops inside a packet, a reset cut one short, or other output shares "
    "the link. Checked: they are at the edge of a run, or between packets that follow each other.",
    "They were skipped. No time is affected.",
)
BAD_CHECK = Diagnosis(
    "corrupt/bad-check",
    Verdict.FAULT,
    "Some packets of the firmware fail their checksum",
    "The link dropped or changed bytes, the ring was overwritten, or it was read while the "
    "processor ran.",
    "They were skipped. The other packets have their own checksums and full times, so no time is "
    "affected.",
)
CUT_RING = Diagnosis(
    "truncated/cut-ring",
    Verdict.FAULT,
    "The dump ends inside the ring",
    "The ring's head declares more slots than the file holds.",
    "The whole packets were read, and the newest may be missing. Dump all of the ring.",
)
OUTSIDE_RING = Diagnosis(
    "stray-file/outside-ring",
    Verdict.BENIGN,
    "The dump holds packets outside the ring",
    "Memory may hold stale copies of them, as in a driver's buffer.",
    "Only the ring was read. If they are a capture of a link, give that as a file of its own.",
)
UNDESCRIBED = Diagnosis(
    "metadata/undescribed",
    Verdict.FAULT,
    "Some packets cannot be decoded, since their description was not captured",
    "The firmware sends it when it starts, and again after every eight times its size in packets.",
    "Capture for longer, or append to the file another capture of what this build sends.",
    outlasts_fix=True,
)
NOT_CAPTURED = Diagnosis(
    "lost-events/not-captured",
    Verdict.LOSS,
    "The firmware recorded events that the capture lacks",
    "They were sent before it began, were overwritten in the ring, or were lost on the way.",
    "The times that remain are not affected.",
)
RESTARTED = Diagnosis(
    "clock-reset/restarted",
    Verdict.BENIGN,
    "The capture holds more than one run of the firmware",
    "Its counts start again, as after a reset. Checked: each run is read as a trace of its own, "
    "with its own clock.",
    "Times of different runs cannot be compared until `unwarp merge` has placed them.",
)
LATE_READ = Diagnosis(
    "missed-wrap/late-read",
    Verdict.UNEXPLAINED,
    "The firmware left its counter unread for over half a lap",
    "It widens the counter by reading it often. Whole laps may have passed unseen in that gap.",
    "Later times may be early by those laps. Call `unwarp_tiny_poll` three times a lap, or use a "
    "wider counter.",
)


def late_reads_in(trace: Trace) -> list[Finding]:
    """Return the doubt that a folder inherits from the capture that it was written from."""
    if not (count := trace.environment.get(LATE_READS_KEY)):
        return []
    detail = f"Places in the capture that this trace was made from: {count}."
    return [LATE_READ.at(Place(str(trace.files[0]), detail=detail))]
