"""The names that configure dsh, a model provider or a secret store. Whoever sets one can redirect a credential."""

from __future__ import annotations

from dsh.lazy_pattern import lazy_pattern

_SETTING = lazy_pattern(
    r"(DSH|OPENAI|ANTHROPIC|GEMINI|GOOGLE|AZURE|VAULT|AWS|GCP|CLOUDSDK|OP|OTEL|DOCKER|SSL_CERT)_\w*|(?i:\w+_proxy)"
    r"|PATH|BASH_ENV|NODE_OPTIONS"
)


def is_setting(name: str) -> bool:
    return _SETTING.fullmatch(name) is not None
