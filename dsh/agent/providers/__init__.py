"""Model providers. Each translates `dsh.agent.messages` to one wire format, and is imported only when chosen."""

from __future__ import annotations

from collections.abc import Callable

from dsh.agent.messages import Provider
from dsh.agent.providers.routing import choose_route


def choose_provider(setting: Callable[[str], str], model: str, effort: str) -> Provider:
    """`setting` reads a variable. `model` and `effort` are the command line's, and may be empty."""
    route = choose_route(setting, model, effort)
    if route.format == "openai":
        from dsh.agent.providers.responses import Responses

        return Responses(route)
    if route.format == "anthropic":
        from dsh.agent.providers.anthropic import Anthropic

        return Anthropic(route)
    if route.format == "gemini":
        from dsh.agent.providers.gemini import Gemini

        return Gemini(route)
    from dsh.agent.providers.chat_completions import ChatCompletions

    return ChatCompletions(route)
