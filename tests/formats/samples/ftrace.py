from formats.samples import Sample, as_file
from support.ftrace import dat_of, reported


def _text(times):
    line = "            bash-9       [001] d..3 {}.{:06d}: tick: n={}\n"
    return "".join(line.format(*divmod(t // 1000, 10**6), n) for n, t in enumerate(times)).encode()


def _trace_cmd(path):
    return [row[1] for row in reported(path)]


SAMPLES = {
    "trace.dat 6": Sample(as_file(lambda times: dat_of(times, version=6)), _trace_cmd, 6000),
    "trace.dat 7": Sample(as_file(lambda times: dat_of(times, version=7)), _trace_cmd, 6000),
    "ftrace text": Sample(as_file(_text), None, 15),
}
