"""Sizes past which input is refused, so that no file can exhaust memory or time."""

METADATA_BYTES = 32 << 20
METADATA_TOKENS = 2 << 20  # TSDL tokens or JSON values
NESTING_DEPTH = 64
FIELDS_PER_CLASS = 65_536  # with every alias expanded
FIELDS_PER_TRACE = 1 << 20  # over all classes
EXPANDED_CHARACTERS = 64 << 20  # of all their names and labels
ALIGNMENT_BITS = 1 << 19
EVENT_BYTES = 64 << 20  # so also the longest string, blob or array
PREAMBLE_BYTES = 64 << 10  # a packet's header and context
PACKET_BYTES = 1 << 40
ROW_BYTES = 4 << 20  # of a CSV or JSON Lines file
FTRACE_CPUS = 8192  # the kernel's own limit; over all instances
FTRACE_FIELDS = 1024  # in one event format
FTRACE_CHUNK_BYTES = 16 << 20  # a ring-buffer page, or a compressed chunk of them
FTRACE_SYMBOL_BYTES = 128 << 20  # a larger table of kernel symbols is not used
FTRACE_TEXT_KINDS = 8192  # event names, and lists of keys, in a text trace
CAPTURE_RECORD_BYTES = 16 << 20  # a longer one is taken for damage
CAPTURE_INTERFACES = 256  # in one section; each is read apart
CAPTURE_HOLES = 100_000  # damaged places in one section
KTRACE_PAYLOAD_BYTES = 8 << 20  # of one record; a longer one is taken for damage
JSON_DEPTH = 256  # as `DEEPEST` in jsonscan/scan.c
JSON_RECORD_BYTES = 256 << 20  # an event, a span or a line; also any one string
JSON_HOLES = 100_000  # damaged places in one file
PROFILE_NAMES = 4096  # rarer names, and longer ones, give way to their events' category
PROFILE_NAME_LENGTH = 80
PROFILE_GPUS = 1024  # in one file
