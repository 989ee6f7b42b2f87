import hashlib

import pytest

from tests.support.loopback import Response, loopback_server

SHA256 = hashlib.sha256(b"one").hexdigest()


@pytest.fixture
def site():
    pages = {}

    def answer(request):
        page = pages.get(request.path, Response(404))
        page = page.pop(0) if isinstance(page, list) else page
        return Response(304) if request.headers.get("If-None-Match", "") == page.headers.get("ETag") else page

    with loopback_server(answer) as server:
        yield server, pages


def test_a_download_is_revalidated(dsh, site):
    server, pages = site
    pages["/a%20b.txt?x=1"] = Response(200, b"one", {"ETag": '"1"'})
    script = f"f=$(http '{server.url}/a%20b.txt?x=1'); .echo $($f | name) $($f | contents) $($f | stat | permissions)"
    assert [dsh.output(script) for _ in range(2)] == ["a b.txt one 384\n"] * 2
    assert [request.headers.get("If-None-Match") for request in server.requests] == [None, '"1"']
    pages["/a%20b.txt?x=1"] = Response(200, b"two", {"ETag": '"2"'})
    assert dsh.output(script, "--pull", "never") == "a b.txt one 384\n"
    assert dsh.output(script) == "a b.txt two 384\n"


@pytest.mark.parametrize("checksum", [f"sha256:{SHA256}", SHA256, f"sha512:{hashlib.sha512(b'one').hexdigest()}"])
def test_a_checksum_is_held_and_spares_the_request(dsh, failure, site, checksum):
    server, pages = site
    pages["/f"] = [Response(200, b"evil"), Response(200, b"one")]
    script = f"http {server.url}/f --checksum {checksum} --name g --permissions 0755 | contents"
    assert "has the checksum" in failure(script)
    assert [dsh.output(script) for _ in range(2)] == ["one", "one"]
    assert len(server.requests) == 2


def test_the_header_stays_with_its_server(dsh, site):
    server, pages = site
    with loopback_server(lambda request: Response(200, b"one")) as other:
        pages["/a"] = Response(302, headers={"Location": "b"})
        pages["/b"] = Response(307, headers={"Location": f"{other.url}/c"})
        script = f"http {server.url}/a --auth-header env://HEADER | contents"
        assert dsh.output(script, env={"HEADER": "Bearer tok-5f2a9c0e71\n"}) == "one"
    sent = [request.headers.get("Authorization") for request in (*server.requests, *other.requests)]
    assert sent == ["Bearer tok-5f2a9c0e71", "Bearer tok-5f2a9c0e71", None]


def test_passing_faults_are_retried(dsh, site):
    server, pages = site
    cut = Response(200, b"o", {"Content-Length": "3"})
    pages["/f"] = [Response(429, headers={"Retry-After": "0"}), cut, Response(200, b"one")]
    assert dsh.output(f"http {server.url}/f | contents") == "one"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("URL/missing", "answered 404"),
        ("URL/loop", "redirects more than"),
        ("URL/local", "not safe to follow"),
        ("URL/f --checksum md5:12", "is not a checksum"),
        ("file:///etc/passwd", "not an http or https URL"),
    ],
)
def test_mistakes_are_named(failure, site, arguments, message):
    server, pages = site
    pages["/loop"] = Response(302, headers={"Location": "/loop"})
    pages["/local"] = Response(302, headers={"Location": "file:///etc/passwd"})
    assert message in failure(f"http {arguments.replace('URL', server.url)}")
