"""Options and subcommands; puts the parts together."""
