"""Stream: a program's output as a log with offsets."""
