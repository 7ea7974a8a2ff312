from formats.samples import Sample
from support import bags


def _bag(compression, **options):
    def build(path, times):
        rows = (bags.Row("/count", t, bags.make("std_msgs/UInt32", n)) for n, t in enumerate(times))
        bags.write(path, rows, compression, **options)

    return build


def _times(path):
    return bags.log_times(path).tolist()


SAMPLES = {
    "mcap": Sample(_bag("NONE", chunk_size=2000), _times, 2000),
    "mcap zstd": Sample(_bag("ZSTD", chunk_size=1000), _times, 2000),
    "mcap lz4": Sample(_bag("LZ4", chunk_size=1000), _times, 2000),
    "mcap without chunks": Sample(_bag("NONE", use_chunking=False), _times, 600),
}
