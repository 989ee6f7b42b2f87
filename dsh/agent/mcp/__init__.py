"""The Model Context Protocol both ways: dsh's tools for an outside client, and an outside server's for dsh's model."""
