"""Private networks: namespaces, the bridges between them, their way out, and relays to and from the host."""
