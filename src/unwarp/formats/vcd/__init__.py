"""Value change dumps as traces. `unwarp.tables` reads them, since devices may be such files too."""
