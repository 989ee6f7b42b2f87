"""Real parts and small stand-ins that the tests run against. `tests/conftest.py` offers them as fixtures."""
