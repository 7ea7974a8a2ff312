"""The clock engine: evidence about two clocks in, a map with bounds out.

    evidence = Evidence.samples(ticks, before_ns, after_ns)     # evidence.py
    clock_map = fit(evidence, Limits(bits=32), hz=125_000_000)  # fit.py, limits.py
    time_ns, earliest_ns, latest_ns = clock_map.apply(events)   # map.py, placer.py

`summary.py` describes a map, `stored.py` turns it to and from JSON, and `overview.py` reduces
it for a chart. Nothing here knows a trace format.
"""
