"""Chrome's trace JSON, and PyTorch's profiles. `docs/profiles.md` says what is evidence in them."""
