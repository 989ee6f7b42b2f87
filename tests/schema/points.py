"""A schema with no containers, for the evaluator's own tests."""

from __future__ import annotations

import threading
from typing import NamedTuple

from dsh.schema.context import Context, Session, Settings
from dsh.schema.declare import function, object_type
from dsh.schema.effects import HOST_READ, HOST_WRITE
from dsh.schema.errors import DshError
from dsh.schema.registry import Registry


class World:
    def __init__(self, session):
        self.ran = []
        self.host = 0
        self.meeting = threading.Barrier(2, timeout=20)


def new_context(**settings):
    return Context(Session(Registry([__name__]), Settings(**settings), {}), "/project")


@object_type
class Point(NamedTuple):
    """A place on a line."""

    x: int


@function()
def point(ctx: Context) -> Point:
    return Point(0)


@function(effects=[HOST_READ])
def host_point(ctx: Context) -> Point:
    return Point(ctx.session.part(World).host)


@function(step=True, fresh="no-cache")
def shift(self: Point, ctx: Context, by: int, *, no_cache: bool = False) -> Point:
    ctx.session.part(World).ran.append(by)
    if by == 13:
        raise DshError("unlucky")
    return Point(self.x + by)


@function(step=True)
def meet(self: Point, ctx: Context) -> Point:
    ctx.session.part(World).meeting.wait()
    return self


@function(step=True)
def hang(self: Point, ctx: Context) -> Point:
    ctx.cancellation.sleep(60)
    return self


@function()
def add(self: Point, ctx: Context, other: Point) -> Point:
    return Point(self.x + other.x)


@function(eager=True)
def sync(self: Point, ctx: Context) -> Point:
    return self


@function()
def x(self: Point, ctx: Context) -> int:
    return self.x


@function(effects=[HOST_WRITE])
def export(self: Point, ctx: Context) -> None:
    ctx.session.part(World).host = self.x
