"""`test` and `[`, whose operators are ordinary arguments."""

from __future__ import annotations

from collections import deque

from dsh.schema.errors import UsageError
from dsh.shell.builtins import Call, builtin
from dsh.shell.conditions import BINARY, NUMERIC, UNARY, binary_test, unary_test

_QUOTING_HINT = 'Quote variables, as in [ "$x" = y ], or use [[ … ]].'


@builtin("_test", "EXPRESSION")
def test(call: Call) -> int:
    """Succeed if a test of text, numbers or host files holds, as in `test -f x` or `test "$n" -lt 3`."""
    return int(not _decide(call, call.texts))


@builtin("_[", "EXPRESSION ]")
def bracket(call: Call) -> int:
    """The same as `test`, with a closing bracket."""
    if call.texts[-1:] != ["]"]:
        raise UsageError("this `[` has no closing `]`", "End the test with a space and `]`.")
    return int(not _decide(call, call.texts[:-1]))


def _decide(call: Call, words: list[str]) -> bool:
    # Up to four words are read by their number, so that an operand may look like an operator.
    if len(words) < 2:
        return any(words)
    if len(words) == 3 and words[1] in ("-a", "-o"):
        return all(words[::2]) if words[1] == "-a" else any(words[::2])
    if len(words) <= 4 and not (len(words) == 3 and words[1] in BINARY):
        if words[0] == "!":
            return not _decide(call, words[1:])
        if (words[0], words[-1]) == ("(", ")"):
            return _decide(call, words[1:-1])
    pending = deque(words)
    result = _any_of(call, pending)
    if pending:
        raise UsageError(f"unexpected `{pending[0]}` in this test", _QUOTING_HINT)
    return result


def _accept(pending: deque[str], word: str) -> bool:
    return bool(pending) and pending[0] == word and bool(pending.popleft())


def _any_of(call: Call, pending: deque[str]) -> bool:
    result = _all_of(call, pending)
    while _accept(pending, "-o"):
        result |= _all_of(call, pending)
    return result


def _all_of(call: Call, pending: deque[str]) -> bool:
    result = _term(call, pending)
    while _accept(pending, "-a"):
        result &= _term(call, pending)
    return result


def _term(call: Call, pending: deque[str]) -> bool:
    if not pending:
        raise UsageError("this test ends too soon", _QUOTING_HINT)
    word = pending.popleft()
    if len(pending) >= 2 and pending[0] in BINARY:
        sign, right = pending.popleft(), pending.popleft()
        if sign in NUMERIC:
            return NUMERIC[sign](call.number(word), call.number(right))
        return binary_test(call.state, sign, word, right)
    if word == "!":
        return not _term(call, pending)
    if word == "(":
        result = _any_of(call, pending)
        if not _accept(pending, ")"):
            raise UsageError("a `(` in this test is never closed", r"Add \).")
        return result
    return unary_test(call.state, word, pending.popleft()) if word in UNARY and pending else bool(word)
