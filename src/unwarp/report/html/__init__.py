"""The report: one file that needs no network, and whose size is bounded.

Python embeds events, pairs and a summary of all that it leaves out as packed columns. The modules
in `script/` draw them on plain canvases.
"""
