from formats.samples import Sample, as_file

_HEAD = "$timescale 1 us $end\n$var wire 1 !! sync $end\n$enddefinitions $end\n$dumpvars 0!! $end\n"


def _dump(times):
    return (_HEAD + "".join(f"#{t // 1000} {1 - n % 2}!!\n" for n, t in enumerate(times))).encode()


def _pyvcd(path):
    from vcd.reader import TokenKind, tokenize

    with path.open("rb") as file:
        return [1000 * each.data for each in tokenize(file) if each.kind is TokenKind.CHANGE_TIME]


SAMPLES = {"VCD": Sample(as_file(_dump), _pyvcd, 8)}
