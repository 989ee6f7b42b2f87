"""Pulling and pushing by the OCI distribution spec. `reference`, `platforms` and `credentials` load no HTTP library."""
