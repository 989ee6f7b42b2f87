"""The Python API, and what a module is written with. It also runs in containers, so it needs only Python itself."""

from dsh.sdk.declaring import *  # noqa: F403
from dsh.sdk.objects import *  # noqa: F403
from dsh.sdk.types import *  # noqa: F403

dag = Client(None)  # noqa: F405
