"""Secret: a handle to a value that is looked up only when it is used."""
