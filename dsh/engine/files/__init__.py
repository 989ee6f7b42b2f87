"""Snapshots as Merkle trees, and all that can be done with them without mounting anything."""
