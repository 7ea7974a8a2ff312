"""Tables as traces: CSV, JSON Lines, Parquet and xlsx. `unwarp.tables` reads them."""
