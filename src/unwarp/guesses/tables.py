"""What is guessed about tables of text, and about keys that are text."""

#: A header is looked for among so many rows, which also show its separator.
HEADER_ROWS = 200

# A column is the time if its name has only these words and units, and not qualifiers alone.
# "response_time" and "latency_ns" have others.

TIME_WORDS = frozenset({"t", "ts", "time", "timestamp", "stamp", "datetime", "tick", "ticks"})
#: Such a column counts ticks, whatever its size, unless its name has a unit too.
COUNTER_WORDS = frozenset({"tick", "ticks", "cycle", "cycles", "tsc", "counter", "sample"})
_QUALIFIERS = """abs absolute board clock date dev device elapsed epoch event fpga frame host hw in
iso local log mono monotonic raw rel relative rx start sys system tx unit unix uptime utc wall"""
TIME_QUALIFIERS = frozenset(_QUALIFIERS.split())
#: The first of these that a table has names its events, unless its first rows have more values.
NAME_COLUMNS, MOST_NAMES = ("event", "event_name", "name"), 1024
#: A number without a unit counts from the Unix epoch if, in one of s, ms, us and ns, it lies in
#: these years, and the first rows span no more than so many days. A counter's rarely do both.
EPOCH_YEARS, EPOCH_SPAN_DAYS = (2010, 2050), 7
#: A column has fractions or dates if this share of its first cells has. Fewer may be damage.
SPELLED_SHARE = 0.25
#: If more than this share of some rows is unreadable, and more than one, the table is misread.
DAMAGED_SHARE = 0.25
#: Over less, the rounding of two times says less of the rate between them than its nominal value.
SLOPE_SPAN_NS = 10**6

# A last cell without a newline is a stump if its column has never fallen to so few characters.

#: It is compared with so many cells above it.
STUMP_ROWS = 1024
#: With fewer, only a time is taken for a stump: any other number may just be small.
STUMP_LEAST_ROWS = 16
#: A time that shares so many first digits with a recent one must be as long, wraps or not.
STUMP_DIGITS = 3

#: Of 16 consecutive hexadecimal numbers, 6 or more have a letter. Among keys with a much smaller
#: share, those may as well be words or damage.
HEX_LETTER_SHARE = 0.2
#: So many different keys without a letter are decimal, whatever the other side's are.
DECIMAL_KEYS = 16
