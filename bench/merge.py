"""Time and peak memory of merging a large binary device file: merge.py [--rows N] [--folder DIR].

The device runs beside the example's host trace, with a known clock. The merge is run at a tenth
of the size too, to show that memory stays flat. It needs about 60 bytes of disk for each row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TRACE = Path(__file__).resolve().parents[1] / "examples" / "fpga-job" / "trace"
RECORD = np.dtype([("ticks", "<u8"), ("id", "<u4"), ("kind", "<u2"), ("bytes", "<u2")])
FIRST_NS = 685_600_000_000  # on the trace's raw clock
TICKS_PER_ROW, TICK_NS = 100, 8 * (1 - 37e-6)
MOST_MIB = 256
CHUNK_ROWS = 1 << 18


def write_device(folder: Path, rows: int) -> None:
    with (folder / "device.bin").open("wb") as file:
        for start in range(0, rows, CHUNK_ROWS):
            numbers = np.arange(start, min(start + CHUNK_ROWS, rows))
            records = np.empty(len(numbers), RECORD)
            records["ticks"], records["id"] = numbers * TICKS_PER_ROW, numbers // 2
            records["kind"], records["bytes"] = 1 + numbers % 2, 512
            file.write(records.data)
    ticks = np.linspace(0, rows * TICKS_PER_ROW, 400).astype(np.int64)
    host_ns = FIRST_NS + (ticks * TICK_NS).astype(np.int64)
    samples = np.column_stack([ticks, host_ns - 500, host_ns + 500])
    np.savetxt(folder / "samples.csv", samples, "%d", ",", header="ticks,before_ns,after_ns")


def measure(folder: Path, rows: int) -> float:
    """Print one line of figures, and return the peak in MiB."""
    write_device(folder, rows)
    command = [
        *(sys.executable, "-m", "unwarp", "merge", TRACE, "--device", folder / "device.bin"),
        *("--layout", "<ticks:u64,id:u32,kind:u16,bytes:u16", "--name-column", "kind"),
        *("--names", "1=dma_start,2=dma_done", "--hz", "125e6"),
        *("--samples", folder / "samples.csv", "-o", folder / "merged", "--force", "--json"),
    ]
    started = time.perf_counter()
    with (folder / "result.json").open("w") as result:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=result).pid, 0)
    seconds, peak_mib = time.perf_counter() - started, usage.ru_maxrss / 1024
    if status or json.loads((folder / "result.json").read_text())["events"] != rows + 16_957:
        sys.exit("the merge failed, or lost events")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"{rows:>12,}{seconds:>9.1f}{cpu_seconds:>9.1f}{rows / seconds:>14,.0f}{peak_mib:>10.0f}")
    return peak_mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--folder", type=Path, help="where to put the temporary files")
    arguments = parser.parse_args()
    print(f"{'rows':>12}{'wall s':>9}{'CPU s':>9}{'rows/s':>14}{'peak MiB':>10}")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        peaks = [measure(Path(folder), rows) for rows in (arguments.rows // 10, arguments.rows)]
    if max(peaks) > MOST_MIB:
        sys.exit(f"the peak is above {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
