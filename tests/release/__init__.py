"""What the last release offers and does, seen only through the public names and the commands."""
