"""What the prompt knows about a line while it is typed. Nothing here loads, pulls or runs anything."""
