"""Whole jobs with a known truth, run through the real commands. See docs/scoreboard.md.

A seed draws one job in `families/`, from `clocks` and `traffic`. `formats/` writes its files, and
`damage` may spoil one. `unseen` says from that truth what no method could see. `run` has a `worker`
run the commands, and `judge` sorts the outcome. Only the worker runs any of unwarp.
"""
