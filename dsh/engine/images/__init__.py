"""Snapshots as OCI and Docker images, and the archives that hold them."""
