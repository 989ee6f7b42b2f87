"""What ran: recorded, stored, shown as a tree, explained, and sent out by OTLP."""
