import textwrap

import pytest

from tests.objects.conftest import failure  # noqa: F401

HEADER = "import enum, os\nfrom typing import Annotated, Self\nimport dsh\nfrom dsh import *\n"


def write_module(folder, name, source, manifest=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dsh.toml").write_text(f'name = "{name}"\n{manifest}')
    (folder / "main.py").write_text(HEADER + textwrap.dedent(source))
    return folder


@pytest.fixture
def module(dsh):
    """Writes the project's own module, or one elsewhere."""
    return lambda name, source, manifest="", at=None: write_module(at or dsh.folder, name, source, manifest)
