import json
import sqlite3
from contextlib import closing

import pytest


class StoreView:
    """A dsh's store, from outside."""

    def __init__(self, dsh):
        self.dsh, self.folder = dsh, dsh.home / "store"

    def report(self, *words, **keywords):
        result = self.dsh("cache", *words, "--json", **keywords)
        assert result.status == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.folder / "index.db", isolation_level=None)) as index:
            return index.execute(statement, parameters).fetchall()

    def files(self):
        """All but the index."""
        return [path for name in ("layers", "blobs", "volumes", "git") for path in self.folder.glob(f"{name}/*")]

    def ran(self, script, **keywords):
        """Whether a command of the script was not cached."""
        self.dsh.output(script, **keywords)
        spans = json.loads(self.dsh("trace", "--json").stdout)["spans"]
        return any(span["outcome"] == "done" and span["title"].startswith("with-exec") for span in spans)


@pytest.fixture
def store_of():
    return StoreView


@pytest.fixture
def store(dsh):
    return StoreView(dsh)
