from formats.samples import Sample, as_file
from support.ktrace import T0, Kernel


def _ktrace(name):
    return lambda times: b"".join(Kernel(name).namei(b"/etc/motd", t - T0) for t in times)


SAMPLES = {
    "ktrace us": Sample(as_file(_ktrace("netbsd-v0-32")), None),
    "ktrace ns": Sample(as_file(_ktrace("freebsd-v1-64")), None),
}
