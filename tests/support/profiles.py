"""A simulated training job, and its profiles as PyTorch's three generations write them.

An instant is in true nanoseconds since the job began.
"""

import gzip
import json
from dataclasses import dataclass, field
from decimal import Decimal

TODAY_NS, QUARTER_NS = 1_800_000_000 * 10**9, 7_889_238 * 10**9
#: Whole microseconds since 1970; those with decimals; those since a base; and the same with Seq.
GENERATIONS = (2022, 2024.04, 2024.05, 2026)
_KERNELS = {
    "allreduce": "AllReduce",
    "_allgather_base": "AllGather",
    "_reduce_scatter_base": "ReduceScatter",
    "broadcast": "Broadcast",
    "reduce": "Reduce",
    "send": "SendRecv",
}


@dataclass
class Record:
    """A slice, or without an end one end of a flow."""

    cat: str
    name: str
    begin: int
    end: int | None = None
    more: dict = field(default_factory=dict)  # a slice's arguments, or a flow's members
    stream: int | None = None  # on the GPU


@dataclass(frozen=True)
class Call:
    operation: str = "allreduce"
    group: tuple | None = None  # its ranks, if those are not all
    root: int = 0  # within the group


class _Rank:
    def __init__(self, random):
        self.random, self.records, self.correlation = random, [], 0
        self.cpu = self.gpu = random.randrange(10**6)

    def launch(self, name, length, stream=7):
        """Return the kernel, which starts once the GPU is free."""
        self.correlation += 1
        begin, number = self.cpu + 900, {"correlation": self.correlation}
        self.cpu = begin + self.random.randrange(4000, 9000)
        start = max(self.gpu + 1500, begin + self.random.randrange(5000, 12_000))
        self.gpu, flow = start + length, {"id": self.correlation}
        self.records += [
            Record("cuda_runtime", "cudaLaunchKernel", begin, self.cpu, number),
            Record("ac2g", "ac2g", begin, None, flow | {"ph": "s"}),
            Record("ac2g", "ac2g", start, None, flow | {"ph": "f", "bp": "e"}, stream),
            Record("kernel", name, start, self.gpu, dict(number), stream),
        ]
        return self.records[-1]

    def enclose(self, cat, name, begin, **arguments):
        self.cpu += self.random.randrange(1200, 5000)
        self.records.append(Record(cat, name, begin, self.cpu, arguments))
        self.cpu += 1100


def _collective(random, ranks, call, name, seq, size):
    members, kernels = call.group or tuple(range(len(ranks))), []
    for rank in (ranks[each] for each in members):
        begin, label = rank.cpu, f"ncclKernel_{_KERNELS[call.operation]}_RING_LL_Sum_float(void*)"
        kernels.append(kernel := rank.launch(label, 0, 20 + int(name)))
        kernel.more |= {"Collective name": call.operation, "In msg nelems": size, "Seq": seq}
        kernel.more |= {"Process Group Name": name, "Process Group Ranks": str(list(members))}
        inputs = [""] * (3 if call.operation == "reduce" else 2) + [str(call.root), "0", "False"]
        rank.enclose("cpu_op", f"c10d::{call.operation}_", begin, **{"Concrete Inputs": inputs})
    last, root = max(each.begin for each in kernels), kernels[call.root]
    for member, kernel in zip(members, kernels, strict=True):
        awaited = {"broadcast": root.begin, "reduce": last * (kernel is root), "send": 0}
        ready = max(awaited.get(call.operation, last), kernel.begin)
        ranks[member].gpu = kernel.end = ready + size // 20 + random.randrange(15_000, 21_000)


def training(random, count, steps=6, calls=(Call(),) * 3, kernels=2, slowest_ns=400_000):
    """Return each rank's records. Some ranks are always the slower, and GPUs lag behind steps."""
    ranks, groups = [_Rank(random) for _ in range(count)], {None: 0}
    paces, seqs = [random.uniform(0.3, 1) for _ in ranks], {}
    for step in range(steps):
        begins = [rank.cpu for rank in ranks]
        for at, call in enumerate(calls):
            for rank, pace in zip(ranks, paces, strict=True):
                for _ in range(kernels):
                    rank.cpu = begin = rank.cpu + 2000
                    rank.launch("gemm", int(slowest_ns * pace * random.uniform(0.7, 1) / kernels))
                    rank.enclose("cpu_op", "aten::mm", begin)
            seqs[call.group] = seqs.get(call.group, 0) + 1
            name = str(groups.setdefault(call.group, len(groups)))
            _collective(random, ranks, call, name, seqs[call.group], 100_000 * (1 + at % 5))
        for rank, begin in zip(ranks, begins, strict=True):
            rank.cpu = max(rank.cpu, rank.gpu - slowest_ns)
            rank.enclose("user_annotation", f"ProfilerStep#{step + 3}", begin)
    return [rank.records for rank in ranks]


def lines_of(records, reading_ns, generation, rank, world, host=None, groups=()):
    """Return a file's start, a line for each record, and its end.

    `reading_ns` gives the date that the clock of an instant shows, on the CPU or else the GPU.
    """
    first_ns, is_old = reading_ns(records[0].begin, False), generation == GENERATIONS[0]
    base_ns = first_ns // QUARTER_NS * QUARTER_NS * (generation >= GENERATIONS[2])

    def stamp_ns(instant, record):
        ns = reading_ns(instant, record.stream is not None) - base_ns
        return ns - ns % 1000 * is_old

    def spelled(ns):
        return str(ns // 1000) if is_old else f"{ns // 1000}.{ns % 1000:03}"

    def line(record):
        pid, tid = (4100, 4100) if record.stream is None else (rank % 8, record.stream)
        text = f'\n  {{"cat": "{record.cat}", "name": "{record.name}", "pid": {pid}, "tid": {tid},'
        text += f' "ts": {spelled(begin_ns := stamp_ns(record.begin, record))}, '
        if record.end is None:
            return f"{text}{json.dumps(record.more)[1:]},"
        kept = {
            key: value
            for key, value in record.more.items()
            if (key != "Seq" or generation == GENERATIONS[3]) and not (is_old and key[0].isupper())
        }
        dur = spelled(stamp_ns(record.end, record) - begin_ns)
        return f'{text}"dur": {dur}, "ph": "X", "args": {json.dumps(kept)}}},'

    info = {"backend": "nccl", "rank": rank, "world_size": world}
    if not is_old:
        info["pg_config"] = [{"pg_size": len(each)} for each in (range(world), *groups)]
    head = {"schemaVersion": 1, "distributedInfo": info} | ({"host_name": host} if host else {})
    names = [
        f'\n  {{"name": "process_{kind}", "ph": "M", "ts": {spelled(first_ns - base_ns)}, '
        f'"pid": {pid}, "tid": 0, "args": {{"{kind}": "{text}"}}}}'
        for pid, label in ((4100, "CPU"), (rank % 8, f"GPU {rank % 8}"))
        for kind, text in (("name", "python"), ("labels", label))
    ]
    base = f', "baseTimeNanoseconds": {base_ns}' * bool(base_ns)
    early, late = (base, "") if generation == GENERATIONS[3] else ("", base)
    start = f'{json.dumps(head)[:-1]}{early}, "traceEvents": ['
    return start, list(map(line, records)), f"{','.join(names)}\n]{late}}}\n"


def write(path, *arguments, **options):
    start, lines, end = lines_of(*arguments, **options)
    data = "".join([start, *lines, end]).encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def clock(offset_ns=0, ppm=0, gpu_ns=0):
    """Return the readings of a host's clock, and of a GPU's that is so far ahead of it."""
    return lambda at, is_gpu: TODAY_NS + offset_ns + at + round(at * ppm * 1e-6) + gpu_ns * is_gpu


def load(path):
    """Return a file as the standard library reads it, with exact numbers."""
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if data[0] == 0x1F else data, parse_float=Decimal)


def stamps_ns(path):
    """Return the begin, and if it has one the end, of each record that is no metadata."""
    whole = load(path)
    return [
        whole.get("baseTimeNanoseconds", 0) + int(1000 * (each["ts"] + dur))
        for each in whole["traceEvents"]
        if each["ph"] != "M"
        for dur in ([0, each["dur"]] if "dur" in each else [0])
    ]


def instants(records):
    """Return what `stamps_ns` stands for."""
    return [at for each in records for at in (each.begin, each.end) if at is not None]
