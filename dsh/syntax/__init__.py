"""Text to a tree with spans, and values back to text."""
