"""What is guessed about tables of text, and about keys that are text."""

#: A header is looked for among so many rows, which also show its separator.
HEADER_ROWS = 200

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
