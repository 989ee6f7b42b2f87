"""Snapshots, the step cache, images and the sandbox. It knows no shell type."""
