"""The interactive prompt, progress and rendering."""
