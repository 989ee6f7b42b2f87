"""A regular expression that is compiled when it is first used, since most of a run's are never."""

from __future__ import annotations

import re

from dsh.hints import TYPE_CHECKING, Any

if TYPE_CHECKING:
    lazy_pattern = re.compile
else:

    class lazy_pattern:
        def __init__(self, pattern: str, flags: int = 0) -> None:
            self._source = pattern, flags

        def __getattr__(self, name: str) -> Any:
            setattr(self, name, member := getattr(re.compile(*self._source), name))
            return member
