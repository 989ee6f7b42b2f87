"""The form of a .denv file: a header, comments, and assignments."""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh.schema.errors import DshError
from dsh.shell.files import parse_source
from dsh.syntax import nodes
from dsh.syntax.source import Source, Span

FORMAT_VERSION = 1
HEADER = f"# dsh env {FORMAT_VERSION}"

# Unquoted text that starts like this is a Secret.
SECRET_REFERENCE = re.compile(r"env:|(?:file|cmd|op|vault|libsecret|aws\+sm|aws\+ps|gcp)://")

_HEADER = re.compile(r"# dsh env (\d{1,9})[ \t]*$", re.MULTILINE)
_ALLOWED_INSIDE = (
    *(nodes.Word, nodes.Literal, nodes.Escaped, nodes.DoubleQuoted, nodes.Parameter, nodes.Arithmetic),
    *(nodes.Array, nodes.Element, nodes.Substitution, nodes.Block, nodes.Pipeline, nodes.Simple),
)


class Entry(NamedTuple):
    assignment: nodes.Assignment
    description: str


class Document(NamedTuple):
    text: str
    entries: list[Entry]


def read_document(source: Source, cache_folder: str | None) -> Document:
    _check_version(source)
    script = parse_source(source, cache_folder, from_file=True)
    entries = []
    previous_end = 0
    for statement in script.body.statements:
        for assignment in _assignments(statement):
            entries.append(Entry(assignment, _comment_above(assignment.span, previous_end)))
            previous_end = assignment.span.end
    return Document(script.source.text, entries)


def _check_version(source: Source) -> None:
    header = _HEADER.match(source.text[:40].replace("\r", ""))
    if header and int(header[1]) > FORMAT_VERSION:
        message = f"this file has format version {header[1]}, and this dsh reads version {FORMAT_VERSION}"
        raise DshError(message, "Update dsh.", span=Span(source, 0, header.end()))


def _assignments(statement: nodes.Statement) -> tuple[nodes.Assignment, ...]:
    plain = isinstance(statement, nodes.Pipeline) and len(statement.stages) == 1 and not statement.negated
    command = statement.stages[0] if plain and isinstance(statement, nodes.Pipeline) else None
    if not isinstance(command, nodes.Simple) or command.words or command.redirects:
        hint = "Write NAME=VALUE, with no space around the `=`, and quote text that holds spaces."
        raise DshError("a bindings file may hold only assignments", hint, span=statement.span)
    for assignment in command.assignments:
        if assignment.append or assignment.subscript:
            raise DshError("a binding is set whole", "Write NAME=VALUE.", span=assignment.span)
        for node in nodes.walk(assignment.value):
            if not isinstance(node, _ALLOWED_INSIDE) or (isinstance(node, nodes.Element) and node.key):
                span = getattr(node, "span", assignment.span)
                raise DshError("a binding may hold only words and pipelines", "Move this to a script.", span=span)
    return command.assignments


def _comment_above(span: Span, previous_end: int) -> str:
    lines = span.source.text[previous_end : span.start].split("\n")[1 if previous_end else 0 : -1]
    comment: list[str] = []
    while lines and lines[-1].lstrip().startswith("#") and not _HEADER.match(lines[-1]):
        comment.insert(0, lines.pop().strip().removeprefix("#").strip())
    return " ".join(comment)
