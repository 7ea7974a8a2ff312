"""Find the parts of a version 7 trace.dat, which a chain of options points to.

The table of CPUs comes last, so a cut file has lost it. The sections are then found by
walking from the first one, and each CPU's data by its layout; only the CPUs' numbers are gone.
"""

from collections.abc import Iterator
from contextlib import suppress

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Place
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.compression import CHUNK_HEADER_BYTES, SIGNATURES, Extent, unpack
from unwarp.formats.ftrace.contents import Buffer, Contents, Id, check_page_size
from unwarp.formats.ftrace.cpus import UNKNOWN_CPU
from unwarp.formats.ftrace.cursor import Cursor, MetadataError

_SECTION_HEADER_BYTES = 16
_MOST_SECTIONS = 4096
_METADATA = (*range(Id.HEADER_INFO, Id.CMDLINES + 1), Id.BTF_FILE, Id.MODULES_FILE)


def read_version7(contents: Contents, cursor: Cursor) -> None:
    """Fill `contents`, from just after the page size."""
    algorithm = cursor.string("the compression's name")
    cursor.string("the compression's version")
    if algorithm not in ("none", *SIGNATURES):
        raise UnwarpError(
            contents.path,
            f"the file is compressed with {algorithm[:40]!r}; unwarp reads zstd and zlib",
            "Convert it with: trace-cmd convert --compression none -i FILE -o NEW",
        )
    contents.algorithm = "" if algorithm == "none" else algorithm
    contents.head_bytes = cursor.position
    offset = cursor.number(8, "the offset of the options")
    first_section = cursor.position
    sections = _Sections(contents, cursor)
    try:
        while following := sections.read_options(offset):
            offset = following
    except MetadataError as error:
        is_cut = sections.salvage(first_section) or offset >= cursor.size
        place = Place(str(contents.path), min(offset, cursor.size), detail=f"{error.cause}.")
        contents.findings.append((damage.CUT_OPTIONS if is_cut else damage.BAD_OPTIONS).at(place))
        if not contents.buffers:
            raise
    sections.read_metadata()


class _Sections:
    def __init__(self, contents: Contents, cursor: Cursor) -> None:
        self._contents, self._cursor = contents, cursor
        self._offsets: dict[int, int] = {}  # of the metadata sections, by id
        self._visited: set[int] = set()  # sections of options or data

    def _header(self, offset: int) -> tuple[int, bool, int]:
        """Return a section's id, whether it is compressed, and its size."""
        self._cursor.seek(offset, "a section")
        kind, flags, _, size = (self._cursor.number(n, "a section's header") for n in (2, 2, 4, 8))
        return kind, bool(flags & 1 and self._contents.algorithm), size

    def _open(self, offset: int, wanted: Id) -> Cursor:
        cursor, what = self._cursor, f"the {wanted.name} section"
        kind, compressed, size = self._header(offset)
        if kind != wanted:
            raise cursor.error(f"{what} is not where the file says")
        if not compressed:
            return cursor.over(cursor.take(size, what), offset)
        packed_size = cursor.number(4, what)
        size = cursor.count(f"bytes in {what}", limits.METADATA_BYTES)
        data = unpack(self._contents.algorithm, cursor.take(packed_size, what), size)
        if len(data) != size:
            raise cursor.error(f"{what} cannot be unpacked")
        return cursor.over(data, offset)

    def read_options(self, offset: int) -> int:
        """Read one section of options, and return the offset of the next, or 0."""
        if offset in self._visited or len(self._visited) > _MOST_SECTIONS:
            raise self._cursor.error("the chain of options does not end")
        self._visited.add(offset)
        section = self._open(offset, Id.OPTIONS)
        while True:
            option = section.number(2, "an option's id")
            data = section.block(4, "an option")
            body = section.over(data, offset)
            if option == Id.OPTIONS:
                return body.number(8, "the offset of the next options")
            if option in (Id.BUFFER, Id.BUFFER_TEXT):
                self._read_buffer(body, option)
            elif option in _METADATA:
                self._offsets[option] = body.number(8, "a section's offset")
            else:
                self._contents.read_option(option, data, body)

    def _read_buffer(self, body: Cursor, option: int) -> None:
        contents = self._contents
        offset = body.number(8, "an instance's offset")
        name, clock = body.string("an instance's name"), body.string("a clock's name")
        kind, compressed, size = self._header(offset)
        if kind != option:  # a damaged header; the data is most likely like the rest of the file
            compressed = bool(contents.algorithm)
        if option == Id.BUFFER_TEXT:
            contents.latency_text = contents.extent(self._cursor.position, size, compressed)
            contents.text_names = f"{name}\0{clock}\0".encode()
            return
        page_size = check_page_size(body.number(4, "an instance's page size"), body)
        cpus = []
        for _ in range(body.count("CPUs", limits.FTRACE_CPUS)):
            cpu = body.count("CPUs", limits.FTRACE_CPUS)
            start, size = (body.number(8, "the table of CPUs") for _ in range(2))
            if size:
                cpus.append((cpu, contents.extent(start, size, compressed)))
        self._visited.add(offset)
        contents.buffers.append(Buffer(name, clock, page_size, cpus))

    def read_metadata(self) -> None:
        contents = self._contents
        if Id.HEADER_INFO not in self._offsets:
            raise self._cursor.error("the file has no HEADER_INFO section")
        for kind, offset in sorted(self._offsets.items()):
            try:
                self._read_part(Id(kind), offset)
                found, _, size = self._header(offset)
                if found == kind and size <= self._cursor.left:
                    contents.sections[kind] = offset, _SECTION_HEADER_BYTES + size
            except MetadataError as error:
                if kind in (Id.HEADER_INFO, Id.EVENT_FORMATS):
                    raise
                contents.do_without(error, min(offset, self._cursor.size))

    def _read_part(self, kind: Id, offset: int) -> None:
        contents = self._contents
        if kind == Id.KALLSYMS:
            _, compressed, size = self._header(offset)
            contents.symbols = contents.extent(self._cursor.position, size, compressed)
        if kind == Id.KALLSYMS or kind > Id.CMDLINES:
            return
        section = self._open(offset, kind)
        if kind == Id.HEADER_INFO:
            contents.read_headers(section)
        elif kind == Id.FTRACE_EVENTS:
            contents.read_system(section, "ftrace")
        elif kind == Id.EVENT_FORMATS:
            contents.read_systems(section)
        elif kind == Id.PRINTK:
            contents.constants = section.block(4, "the trace_printk() formats")
        else:
            contents.comms = section.block(8, "the task names")

    def salvage(self, offset: int) -> bool:
        """Find what the options did not lead to. Return whether the last section is cut."""
        file_size = self._cursor.size
        data = []
        for _ in range(_MOST_SECTIONS):
            if offset + _SECTION_HEADER_BYTES > file_size:
                break
            kind, compressed, size = self._header(offset)
            start = self._cursor.position
            if kind == Id.BUFFER:
                size = size or file_size  # a recorder that was killed has not filled it in
                data.append((offset, start, min(start + size, file_size), compressed))
            elif kind == Id.OPTIONS:
                with suppress(MetadataError):
                    self.read_options(offset)
            elif kind in _METADATA:
                self._offsets.setdefault(kind, offset)
            offset = start + size
        for section, start, end, compressed in data:
            if section not in self._visited:
                self._salvage_buffer(start, end, compressed)
        return offset != file_size

    def _salvage_buffer(self, start: int, end: int, compressed: bool) -> None:
        contents = self._contents
        find = self._chunk_runs if compressed else self._page_runs
        runs = list(find(self._next_page(start), end))
        complete = len(runs) == contents.cpu_count  # CPUs without data are left out
        cpus = [(cpu if complete else UNKNOWN_CPU, run) for cpu, run in enumerate(runs)]
        name = f"instance{len(contents.buffers)}" if contents.buffers else ""
        contents.buffers.append(Buffer(name, contents.clock, contents.page_size, cpus))

    def _next_page(self, offset: int) -> int:
        return offset + -offset % self._contents.page_size

    def _chunk_runs(self, start: int, end: int) -> Iterator[Extent]:
        """Each CPU's data starts on a page boundary, with its number of chunks."""
        whole = self._contents.extent(start, end - start, compressed=True)
        while start + 4 < end:
            self._cursor.seek(start, "a CPU's data")
            offset = start + 4
            for _ in range(self._cursor.number(4, "a number of chunks")):
                if not (sizes := whole.chunk_sizes(offset)):
                    break
                offset += CHUNK_HEADER_BYTES + sizes[0]
            if offset > start + 4:
                yield self._contents.extent(start, offset - start, compressed=True)
            start = self._next_page(offset)

    def _page_runs(self, start: int, end: int) -> Iterator[Extent]:
        """A new CPU's data is taken to start where the pages' times go back."""
        previous = 0
        for offset in range(start, end - 8, self._contents.page_size):
            self._cursor.seek(offset, "a page")
            ticks = self._cursor.number(8, "a page's time")
            if 0 < ticks < previous:
                yield self._contents.extent(start, offset - start)
                start = offset
            previous = ticks or previous
        if start < end:
            yield self._contents.extent(start, self._next_page(end) - start)
