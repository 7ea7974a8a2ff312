"""Writers of every format that unwarp reads. None of them uses unwarp."""
