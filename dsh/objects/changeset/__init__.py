"""Changeset."""
