"""Words to values: braces, `~`, parameters, substitutions, arithmetic, splitting and globs."""
