"""Types, function declarations, call records, effects, errors and events."""
