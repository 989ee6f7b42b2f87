"""Workers on other machines, and results shared through a registry."""
