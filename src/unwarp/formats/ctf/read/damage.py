"""What the reader says about bytes that are not what the metadata describes."""

from unwarp.decode.program import Status
from unwarp.finding import Diagnosis, Remedy, Verdict
from unwarp.formats.ctf.read.scanner import Stop

_SALVAGE = "The intact events are kept. `unwarp fix` writes a copy that other readers open."

TRUNCATED = Diagnosis(
    "truncated/cut-stream",
    Verdict.FAULT,
    "A stream is cut short",
    "The data ends in the middle of a packet or an event, as after a full disk, a power cut or "
    "a copy taken while tracing.",
    _SALVAGE,
    (Remedy.FIX,),
)
NO_PACKET = Diagnosis(
    "corrupt/no-packet",
    Verdict.FAULT,
    "Some bytes of a stream are not a packet",
    "No sound packet starts here: the bytes were zeroed, overwritten, or never were trace data. "
    "Reading resumes at the next sound packet.",
    _SALVAGE,
    (Remedy.FIX,),
)
BAD_PREAMBLE = Diagnosis(
    "corrupt/bad-preamble",
    Verdict.FAULT,
    "A packet's header is damaged",
    "Its magic number, stream id or size is impossible, but its extent follows from its "
    "neighbours, so its events were read.",
    _SALVAGE,
    (Remedy.FIX,),
)
BAD_EVENT = Diagnosis(
    "corrupt/bad-event",
    Verdict.FAULT,
    "Some events cannot be decoded",
    "The bytes are not an event that the metadata describes. Reading resumes where a chain of "
    "events is sound and their times are certain, or else at the next packet. Damage that "
    "began inside the last event before it cannot be seen in that event's fields.",
    _SALVAGE,
    (Remedy.FIX,),
)
REMAINS = Diagnosis(
    "corrupt/remains",
    Verdict.FAULT,
    "Some bytes cannot be read, and they may hold intact events",
    "Parts of them decode as events, but too few in a row, or with no packet or no certain "
    "time, to be told from garbage. They were skipped with the damage.",
    "Keep the input: the copy that `unwarp fix` writes lacks them too.",
    (Remedy.FIX,),
    outlasts_fix=True,
)
ABSURD_STAMP = Diagnosis(
    "backward-step/absurd-stamp",
    Verdict.UNEXPLAINED,
    "Some events have a time that 64 bits of nanoseconds cannot hold",
    "The events are whole, and others follow them in step. Their stamps were never set, are "
    "negative, or were overwritten. Each is shown at the time of the event before it.",
    "Do not trust their times, nor narrow ones that count on from them. `unwarp fix` keeps the "
    "events at those times, as a guess.",
    (Remedy.FIX,),
    outlasts_fix=True,
)
ZERO_TAIL = Diagnosis(
    "zero-tail/zero-tail",
    Verdict.BENIGN,
    "A stream file ends in zeros",
    "A file that is allocated ahead does. Checked: the zeros start where a packet or an event "
    "ends, and last to the end of the file.",
    "No time is affected, but other readers refuse the trace, or make events of the zeros. "
    "`unwarp fix` leaves them out.",
    (Remedy.FIX,),
)
BLIND_GAP = Diagnosis(
    "missed-wrap/blind-gap",
    Verdict.UNEXPLAINED,
    "Wraps of the timestamp may be lost in a damaged stretch",
    "The stream has only narrow timestamps, and some of its events are unreadable. Times after "
    "the damage assume that less than one period passed in it.",
    "They may be early by whole periods. The length of the recording, from another source, "
    "would decide it.",
    outlasts_fix=True,
)
DOUBLED = Diagnosis(
    "corrupt/doubled",
    Verdict.FAULT,
    "A file holds a packet twice",
    "The two have the same bounds, size and sequence number, as after a transfer that was "
    "repeated or files that were joined. Only the first was read.",
    _SALVAGE,
    (Remedy.FIX,),
)
WILD_BEGIN = Diagnosis(
    "bad-packet-bounds/wild-begin",
    Verdict.FAULT,
    "A packet's begin time is zero or absurd, and its narrow timestamps count from it",
    "Its end agrees with the previous packet, so its events are timed from that packet's end. "
    "That assumes a pause of less than one period of the timestamp between the two.",
    "Other readers mistime the whole packet. `unwarp fix` writes that begin, as a guess.",
    (Remedy.FIX,),
)
STRAY_FILE = Diagnosis(
    "stray-file/stray-file",
    Verdict.BENIGN,
    "A text file lies among the streams",
    "CTF takes every file beside the metadata for a stream. Checked: this one starts as plain "
    "text, which none of this trace's streams can. It was not read.",
    "No time is affected, but other readers refuse the trace. Move the file away; `unwarp fix` "
    "leaves it out.",
    (Remedy.FIX,),
)
FOREIGN_STREAM = Diagnosis(
    "metadata/foreign-stream",
    Verdict.BENIGN,
    "A stream file and its metadata have different UUIDs",
    "Generated and edited traces often do, and no reader minds. Every packet and event is "
    "checked against this metadata all the same.",
    "None, unless the metadata was copied from another recording: then its clock's offset is "
    "that recording's, and absolute times are off by a constant.",
)
STALE_INDEX = Diagnosis(
    "stale-index/stale-index",
    Verdict.FAULT,
    "An index file disagrees with its stream",
    "It gives other offsets, sizes or times than the packets themselves. unwarp reads the "
    "packets; other readers trust the index.",
    "Delete the index folder, or let `unwarp fix` rebuild it.",
    (Remedy.FIX,),
)
FOREIGN_INDEX = Diagnosis(
    "stale-index/foreign-index",
    Verdict.BENIGN,
    "An index file is in no known format",
    "It is damaged, or from a pre-release LTTng 2.4. Readers pass over such a file.",
    "No time is affected. `unwarp fix` rebuilds the index.",
    (Remedy.FIX,),
)
SHORT_INDEX = Diagnosis(
    "stale-index/short-index",
    Verdict.BENIGN,
    "An index file lacks the last packets of its stream",
    "The tracer writes an entry after its packet, and was stopped in between. The entries that "
    "are there agree with their packets.",
    "No time is affected. `unwarp fix` rebuilds the index.",
    (Remedy.FIX,),
)
OLD_DIALECT = Diagnosis(
    "metadata/old-dialect",
    Verdict.BENIGN,
    "Other readers may refuse this metadata",
    "It is written in an old or loose dialect of CTF, whose meaning is clear.",
    "No time is affected. `unwarp fix` writes metadata that current readers accept.",
    (Remedy.FIX,),
)
MALFORMED_METADATA = Diagnosis(
    "metadata/malformed-metadata",
    Verdict.FAULT,
    "The metadata's packets are not well formed",
    "They are cut short, or have a header that no version of CTF defines. The text in them "
    "could be read.",
    "Other readers refuse the trace. `unwarp fix` writes metadata that they accept.",
    (Remedy.FIX,),
)
SKIPPED_METADATA = Diagnosis(
    "metadata/skipped-metadata",
    Verdict.BENIGN,
    "Part of the metadata was passed over",
    "It holds something that CTF does not define, and that does not change how events decode.",
    "No time is affected.",
)

#: What is wrong with an event, by the status at which its decoding stopped.
EVENT_FAULTS: dict[int, str] = {
    Status.OVERRUN: "runs past the end of its packet",
    Status.NO_OPTION: "has a selector that matches no option of its variant",
    Status.TOO_LONG: "has an absurd length",
    Stop.UNDECLARED: "has the id {id}, which the metadata does not declare",
    Stop.EMPTY_EVENT: "takes no bits, so the stream would never end",
    Stop.ABSURD_TIME: "has a time that 64 bits of nanoseconds cannot hold",
    Stop.ZEROS: "is only zeros",
}
