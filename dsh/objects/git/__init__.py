"""GitRepository and GitRef."""
