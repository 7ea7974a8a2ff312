"""Spoil a file or its records, and note in the job what that really costs."""

from jobs import unseen

CODES = ("truncated", "corrupt", "lost-events", "lost-packets")
#: In a stream with no packets, so many records on each side of damage may be needed to resume.
_RESUMING = 16


def swap(random, records):
    """Store a few records of one stream later than they were stamped."""
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(records) - unseen.DISPLACEMENT)
        records.insert(at + random.randint(1, unseen.DISPLACEMENT), records.pop(at))


def cut(random, job, file):
    """End the file anywhere after its first few records."""
    data = file.path.read_bytes()
    spans = sorted(file.spans.values())
    at = random.randrange(spans[len(spans) // 4][0], spans[-1][1])
    file.path.write_bytes(data[:at])
    job.story.append(f"{file.path.name} is cut at byte {at}")
    job.spoiled |= {ident for ident, (_, end) in file.spans.items() if end > at}
    job.blame("cut", CODES, [file.path.name])
    if at in file.clean_ends:
        job.unseen = unseen.CLEAN_CUT
    else:
        job.must_alarm = True


def garble(random, job, file):
    """Overwrite a run of bytes that holds at least one whole record."""
    data = bytearray(file.path.read_bytes())
    idents = sorted(file.spans, key=file.spans.get)
    first = random.randrange(1, len(idents) - 1)
    last = min(first + random.randint(0, 3), len(idents) - 2)
    begin = random.randint(file.spans[idents[first - 1]][0] + 1, file.spans[idents[first]][0])
    end = random.randrange(file.spans[idents[last]][1], file.spans[idents[last + 1]][1])
    kind = random.choice(("zeros", "noise", "noise", "ones"))
    fill = {"zeros": bytes(end - begin), "ones": b"\xff" * (end - begin)}
    data[begin:end] = fill.get(kind) or random.randbytes(end - begin)
    file.path.write_bytes(data)
    job.story.append(f"{file.path.name} has {kind} from byte {begin} to {end}")

    def within(low, high):
        return {ident for ident, (a, b) in file.spans.items() if a < high and b > low}

    job.spoiled |= within(begin, end)
    job.at_risk |= within(begin - 1, end + 1)
    for low, high in file.blocks:
        if low < end and high > begin:
            job.at_risk |= within(low, high)
    if file.is_bare:
        job.at_risk |= set(idents[max(first - _RESUMING, 0) : last + _RESUMING + 1])
    job.blame("garbled bytes", CODES, [file.path.name])
    job.must_alarm = True


def spoil(random, job, fault, files):
    """Cut or garble the longest file, if that is the fault."""
    if fault in ("cut", "garble") and files:
        (cut if fault == "cut" else garble)(random, job, max(files, key=lambda f: len(f.spans)))
