from support.ktrace import Kernel
from support.needs import ROOT


def test_the_example_is_this_simulated_netbsd_server():
    kernel, parent, child = Kernel(), {"comm": b"server"}, {"comm": b"server", "pid": 721}
    records = [
        kernel.emul(14_200, **parent),
        kernel.call(30, [3, 0xBFBFE90C, 0xBFBFE908], 11_100, **parent),
        kernel.ret(30, 4, 902_000, **parent),
        kernel.call(2, [], 911_500, **parent),
        kernel.emul(1_104_300, **child),
        kernel.ret(2, 721, 1_105_000, **parent),
        kernel.ret(2, 0, 1_101_900, **child),
        kernel.call(5, [0x8049A10, 0, 0], 1_130_200, **child),
        kernel.namei(b"/etc/banner", 1_134_800, **child),
        kernel.ret(5, 0, 1_151_000, errno=2, **child),
        kernel.call(4, [4, 0x806C000, 6], 1_160_700, **child),
        kernel.io(4, 1, b"hello\n", 1_178_300, **child),
        kernel.ret(4, 6, 1_180_100, **child),
    ]

    assert (ROOT / "examples" / "ktrace.out").read_bytes() == b"".join(records)
