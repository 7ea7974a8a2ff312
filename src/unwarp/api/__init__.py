"""One function for each command. They return values and never print."""
