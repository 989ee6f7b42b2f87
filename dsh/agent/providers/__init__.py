"""Model providers. Each translates `dsh.agent.messages` to one wire format, and is imported only when chosen."""

from __future__ import annotations

from collections.abc import Callable

from dsh.agent.messages import Provider
from dsh.schema.errors import DshError

_OPENAI_URL = "https://api.openai.com/v1"


def choose_provider(setting: Callable[[str], str], model: str, effort: str) -> Provider:
    """`setting` reads a variable. `model` and `effort` are the command line's, and may be empty."""
    base_url, key = setting("OPENAI_BASE_URL"), setting("OPENAI_API_KEY")
    if not base_url and not key:
        raise DshError(
            "no model is set up",
            "Set OPENAI_API_KEY, or point dsh at a local server: "
            "OPENAI_BASE_URL=http://localhost:11434/v1 and OPENAI_MODEL=NAME.",
        )
    from dsh.agent.providers.chat_completions import ChatCompletions

    # These defaults are Dagger Shell's.
    model = model or setting("DSH_MODEL") or setting("OPENAI_MODEL") or ("llama-3.2" if base_url else "gpt-4.1")
    streaming = setting("OPENAI_DISABLE_STREAMING").lower() in ("", "0", "false")
    return ChatCompletions(base_url or _OPENAI_URL, key, model, effort, streaming)
