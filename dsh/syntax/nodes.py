"""The syntax tree. Sequences are flat tuples, so a tree is only as deep as its script's nesting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh.syntax.source import Source, Span


class Literal(NamedTuple):
    text: str
    quoted: bool


class Escaped(NamedTuple):
    """`$'text'`, with its escapes as written."""

    text: str


class DoubleQuoted(NamedTuple):
    parts: tuple[Part, ...]


class Parameter(NamedTuple):
    """`$name`, or `${<prefix>name[subscript]<operator>operands}` where the prefix is `#`, `!` or nothing."""

    name: str
    prefix: str
    subscript: Word | None
    operator: str
    operands: tuple[Word, ...]
    span: Span


class Substitution(NamedTuple):
    body: Block
    span: Span


class Arithmetic(NamedTuple):
    expression: Word
    span: Span


Part = Literal | Escaped | DoubleQuoted | Parameter | Substitution | Arithmetic


class Word(NamedTuple):
    parts: tuple[Part, ...]
    span: Span

    @property
    def bare(self) -> str | None:
        """The word's text, if it has no quotes and no `$`."""
        if len(self.parts) == 1 and isinstance(part := self.parts[0], Literal) and not part.quoted:
            return part.text
        return None


class Element(NamedTuple):
    key: Word | None
    value: Word


class Array(NamedTuple):
    elements: tuple[Element, ...]
    span: Span


class Assignment(NamedTuple):
    name: str
    subscript: Word | None
    append: bool
    value: Word | Array
    span: Span


class Redirect(NamedTuple):
    """For a here-document the target is its body."""

    descriptor: int | None
    operator: str
    target: Word
    span: Span


class Simple(NamedTuple):
    """One stage. An assignment stands among the words only after `local`, `export` and their like."""

    assignments: tuple[Assignment, ...]
    words: tuple[Word | Assignment, ...]
    redirects: tuple[Redirect, ...]
    span: Span


class Pipeline(NamedTuple):
    stages: tuple[Command, ...]
    negated: bool
    span: Span


class AndOr(NamedTuple):
    """`operators[i]` stands between `pipelines[i]` and the next."""

    pipelines: tuple[Pipeline, ...]
    operators: tuple[str, ...]
    span: Span


class Background(NamedTuple):
    statement: Statement
    span: Span


class AgentLine(NamedTuple):
    text: str
    span: Span


class Block(NamedTuple):
    statements: tuple[Statement, ...]
    span: Span


class Subshell(NamedTuple):
    body: Block
    span: Span


class Branch(NamedTuple):
    condition: Block
    body: Block


class If(NamedTuple):
    branches: tuple[Branch, ...]
    otherwise: Block | None
    span: Span


class While(NamedTuple):
    until: bool
    condition: Block
    body: Block
    span: Span


class For(NamedTuple):
    """Without `in`, `items` is None and the loop takes the arguments."""

    name: str
    items: tuple[Word, ...] | None
    body: Block
    span: Span


class CountingFor(NamedTuple):
    start: Word
    condition: Word
    step: Word
    body: Block
    span: Span


class Arm(NamedTuple):
    patterns: tuple[Word, ...]
    body: Block | None
    terminator: str


class Case(NamedTuple):
    subject: Word
    arms: tuple[Arm, ...]
    span: Span


class Calculation(NamedTuple):
    """`(( expression ))`"""

    expression: Word
    span: Span


class Comparison(NamedTuple):
    """A unary or binary test. A lone word is `-n word`."""

    operator: str
    operands: tuple[Word, ...]


class Logic(NamedTuple):
    """`&&`, `||` or `!` over tests."""

    operator: str
    operands: tuple[Comparison | Logic, ...]


class Test(NamedTuple):
    """`[[ expression ]]`"""

    expression: Comparison | Logic
    span: Span


class Redirected(NamedTuple):
    command: Command
    redirects: tuple[Redirect, ...]
    span: Span


class FunctionDefinition(NamedTuple):
    name: str
    body: Command
    span: Span


class Script(NamedTuple):
    body: Block

    @property
    def source(self) -> Source:
        return self.body.span.source


Statement = Pipeline | AndOr | Background | AgentLine
Compound = Block | Subshell | If | While | For | CountingFor | Case | Calculation | Test
Command = Simple | Compound | Redirected | FunctionDefinition


def walk(root: object) -> Iterator[object]:
    """Every node at or under `root`, parents first and in the order written."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, tuple) and not isinstance(node, Span):
            if type(node) is not tuple:
                yield node
            pending.extend(reversed(node))
