"""The one decoder: field types are compiled to programs that a small C machine runs."""
