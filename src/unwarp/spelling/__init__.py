"""Times that are spelled as text: read exactly, and written back each in its own form.

`decimals.Decimals` and `dates.Calendar` are the two kinds of `spans.Spelling`.
"""

#: In the environment of a trace whose dates are not absolute: "zone", "year" or "zone and year".
LACKS_KEY = "unwarp_lacks"
