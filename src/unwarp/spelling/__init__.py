"""Times that are spelled as text: read exactly, and written back each in its own form.

`decimals.Decimals` and `dates.Calendar` are the two kinds of `spans.Spelling`.
"""
