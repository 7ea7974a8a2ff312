"""Find the parts of a version 6 trace.dat, which come in a fixed order."""

from unwarp import limits
from unwarp.formats.ftrace.contents import Buffer, Contents, Id, chosen_clock
from unwarp.formats.ftrace.cursor import Cursor, MetadataError

_LABEL_BYTES = 10


def read_version6(contents: Contents, cursor: Cursor) -> None:
    """Fill `contents`, from just after the page size."""
    contents.read_headers(cursor)
    contents.read_system(cursor, "ftrace")
    contents.read_systems(cursor)
    size = cursor.number(4, "the length of the kernel's symbols")
    contents.symbols = contents.extent(cursor.position, size)
    cursor.skip(size, "the kernel's symbols")
    contents.constants = cursor.block(4, "the trace_printk() formats")
    contents.comms = cursor.block(8, "the task names")
    contents.cpu_count = cursor.count("CPUs", limits.FTRACE_CPUS)
    contents.head_bytes = cursor.position
    for name, offset in _read_buffer(contents, cursor, ""):
        try:
            cursor.seek(offset, f'the instance "{name}"')
            _read_buffer(contents, cursor, name)
        except MetadataError as error:
            contents.do_without(error, min(offset, cursor.size))


def _read_buffer(contents: Contents, cursor: Cursor, name: str) -> list[tuple[str, int]]:
    """Read one instance, and return the names and offsets of those that its options list."""
    instances = {}
    label = cursor.take(_LABEL_BYTES, "the label of the data")
    if label.startswith(b"options"):
        while option := cursor.number(2, "an option's id"):
            origin = cursor.position
            data = cursor.block(4, "an option")
            body = cursor.over(data, origin)
            if option == Id.BUFFER:
                offset = body.number(8, "an instance's offset")
                instances[offset] = body.string("an instance's name")
            else:
                contents.read_option(option, data, body)
        label = cursor.take(_LABEL_BYTES, "the label of the data")
    if label.startswith(b"latency"):
        contents.latency_text = contents.extent(cursor.position, cursor.left)
        return []
    if not label.startswith(b"flyrecord"):
        raise cursor.error('the label "flyrecord" is missing')
    cpus = []
    for cpu in range(contents.cpu_count):
        offset, size = (cursor.number(8, "the table of CPUs") for _ in range(2))
        if size:
            cpus.append((cpu, contents.extent(offset, size)))
    # The list of clocks follows if there is a TRACECLOCK option; else padding does.
    length = cursor.number(8, "the length of the clock's name") if cursor.left >= 8 else 0
    listing = cursor.take(length, "the clock's name") if length <= min(cursor.left, 1024) else b""
    clock = chosen_clock(listing) or contents.clock
    contents.buffers.append(Buffer(name, clock, contents.page_size, cpus))
    return [(instance, offset) for offset, instance in instances.items()]
