"""Builtins that describe and reach the declared functions."""

from __future__ import annotations

from dsh.schema.values import ROOT, element_type, type_of
from dsh.shell.builtins import Call, builtin
from dsh.shell.expansion.fields import Field


@builtin(".help", "[NAME [FUNCTION]]", takes_objects=True)
def show_help(call: Call) -> None:
    """Describe a builtin, a function or a type.

    After a `|`, list the functions of the value before it, or describe one of them: container | .help from
    """
    from dsh.shell import help_pages

    registry = call.state.ctx.registry
    if call.piped is not None:
        type_name = type_of(call.piped)
        lines = help_pages.about_type(registry, element_type(type_name) or type_name, *call.at_most(1))
    elif names := call.at_most(2):
        lines = help_pages.about(call.state, *names)
    else:
        lines = help_pages.overview(registry)
    call.print_lines(lines)


@builtin(".types")
def list_types(call: Call) -> None:
    """List every type."""
    from dsh.shell.help_pages import table

    call.at_most(0)
    call.print_lines(table({name: info.description for name, info in call.state.ctx.registry.types().items()}))


@builtin(".core .stdlib", "[FUNCTION [ARGUMENT…]]")
def core(call: Call) -> int:
    """List the top-level functions, or call one even where a shell function hides it: .core | container"""
    from dsh.shell.calls import call_function
    from dsh.shell.help_pages import function_table

    fields = [word for word in call.words if isinstance(word, Field)]
    if not fields:
        call.print_lines(function_table(call.state.ctx.session.registry, ROOT))
        return 0
    return call.shell.deliver(call_function(call.state, None, fields[0].text, fields[1:], call.span, None))
