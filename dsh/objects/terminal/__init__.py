"""Terminal: a program that runs in a container while the shell goes on."""
