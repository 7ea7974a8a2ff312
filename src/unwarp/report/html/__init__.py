"""The report: one file that needs no network, and whose size does not grow with the trace.

Python reduces streams, maps and pairs to a bounded number of points, each counted from a nearby
origin. The page's script hands them to the chart library of the installed plotly package.
"""
