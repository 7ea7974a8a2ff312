"""Perfetto's protobuf format, encoded in bulk.

`meaning` says what a class of events is; `steps` encodes the fields of each event, on any
core or machine; `tracks` then goes through the steps in time order, puts each on its track
and pairs entries with exits; `machines` declares the tracks that events name themselves;
`chains` adds what rules matched.
"""
