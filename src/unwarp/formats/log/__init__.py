"""Text logs, and the JSON of `journalctl`."""
