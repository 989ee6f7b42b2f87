"""One registry host: its scheme, its login and the tokens that it gave."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import httpx

from dsh.engine.http_client import HttpClient, host_of, is_loopback
from dsh.engine.registry.authorization import answer_challenge
from dsh.engine.registry.credentials import Credentials
from dsh.engine.registry.reference import Reference, is_digest
from dsh.engine.registry.responses import get_following_redirects, raise_if_transient, same_origin, server_words
from dsh.schema.cancellation import Cancellation
from dsh.schema.errors import DshError


class Endpoint:
    def __init__(
        self, http: HttpClient, base: httpx.URL, name: str, credentials: Callable[[str], Credentials | None]
    ) -> None:
        """`name` is the one under which the user logs in."""
        self._http = http
        self._base = base
        self._name = name
        self._credentials = credentials
        self._authorizations: dict[str, str] = {}
        self._authorizing = threading.Lock()
        self._has_login = False

    @contextmanager
    def get(
        self, reference: Reference, kind: str, name: str, headers: Mapping[str, str], cancellation: Cancellation
    ) -> Iterator[httpx.Response]:
        """A successful response for one of the repository's `manifests` or `blobs`."""
        challenged = False
        while True:
            base = self._base
            url = base.copy_with(path=f"{base.path.rstrip('/')}/v2/{reference.repository}/{kind}/{name}")
            used = self._authorizations.get(reference.repository, "")
            sent = {**headers, "Authorization": used} if used else headers
            with get_following_redirects(self._http, url, sent, cancellation, by_digest=is_digest(name)) as response:
                if response.is_success:
                    yield response
                    return
                raise_if_transient(response)
                words = server_words(response)
            status = response.status_code
            if status == 400 and base.scheme == "http" and is_loopback(base.host) and "https" in words.lower():
                self._base = base.copy_with(scheme="https")
                continue
            # A host that we were redirected to does not get to ask for the registry's login.
            may_answer = status == 401 and not challenged and same_origin(response.url, url)
            if not (may_answer and self._authorize(response, reference.repository, used, cancellation)):
                subject = str(reference) if kind == "manifests" else f"{name} of {reference}"
                raise self._explain(response, subject, words)
            challenged = True

    def _authorize(self, refusal: httpx.Response, repository: str, refused: str, cancellation: Cancellation) -> bool:
        """Layers that download side by side meet an expired token together, and only one of them renews it."""
        while not self._authorizing.acquire(timeout=0.05):
            cancellation.check()
        try:
            if self._authorizations.get(repository, "") == refused:
                login = self._credentials(self._name)
                self._has_login = login is not None
                self._authorizations[repository] = answer_challenge(
                    self._http, refusal, repository, login, cancellation
                )
            return bool(self._authorizations[repository])
        finally:
            self._authorizing.release()

    def _explain(self, response: httpx.Response, subject: str, words: str) -> DshError:
        status, host = response.status_code, host_of(response.url)
        if status == 404:
            return DshError(f"{subject} was not found on {host}", "Check the image's name and tag.", detail=words)
        if status not in (401, 403):
            hint = "Check that the address names an OCI registry."
            return DshError(f"{host} answered HTTP {status} for {subject}", hint, detail=words)
        # Registries answer alike for an image that is private and one that does not exist.
        if self._has_login:
            hint = f"Check the image's name, and renew the login with `docker login {self._name}`."
            return DshError(f"{host} refused the stored login for {subject}", hint, detail=words)
        hint = f"Check the image's name; if it is private, run `docker login {self._name}`."
        return DshError(f"{host} refused access to {subject}", hint, detail=words)
