"""The clock engine: evidence about two clocks in, a map with bounds out."""
