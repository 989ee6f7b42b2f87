import base64
import random
from urllib.parse import quote, quote_plus

import pytest

from dsh.schema.masking import Masker, StreamMasker, mask_chunks

SECRET = b"s3cr3t/t0ken+with spaces&more"


def masked(chunks, *secrets):
    return b"".join(mask_chunks(Masker(secrets), chunks))


def test_a_secret_is_masked_wherever_writes_cut_it():
    data = b"before " + SECRET + b" after " + SECRET
    for cut in range(len(data)):
        assert masked([data[:cut], data[cut:]], SECRET) == b"before *** after ***"


def test_any_cutting_gives_the_same_result_as_none():
    rng = random.Random(1)
    for _ in range(500):
        secrets = [bytes(rng.choices(b"ab", k=rng.randint(2, 6))) for _ in range(2)]
        data = bytes(rng.choices(b"ab-", k=40))
        cuts = sorted(rng.sample(range(40), 8))
        chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, 40], strict=True)]
        assert masked(chunks, *secrets) == masked([data], *secrets)


@pytest.mark.parametrize(
    "encoded",
    [
        base64.b64encode(SECRET),
        base64.b64encode(SECRET + b"\n"),
        base64.urlsafe_b64encode(SECRET),
        quote(SECRET, safe="").encode(),
        quote(SECRET).encode(),
        quote_plus(SECRET).encode(),
    ],
)
def test_encodings_are_masked(encoded):
    assert masked([b"<" + encoded + b">"], SECRET) == b"<***>"


@pytest.mark.parametrize("user", [b"", b"a:", b"ab:", b"abc:"])
def test_base64_of_longer_data_is_masked(user):
    encoded = base64.b64encode(user + SECRET + b"!")
    assert len(masked([encoded], SECRET)) < len(encoded) - len(SECRET)


def test_each_line_of_a_long_secret_is_masked_alone():
    secret = b"first line of key\nsecond line of key\n"
    assert masked([b"1 first line of key\r\n2 second line of key\r\n"], secret) == b"1 ***\r\n2 ***\r\n"


def test_a_final_newline_is_no_part_of_the_secret():
    assert masked([b"token=hunter2;"], b"hunter2\n") == b"token=***;"


def test_an_empty_secret_masks_nothing():
    assert masked([b"a b\n"], b"", b"\n") == b"a b\n"


def test_a_terminal_sees_held_keys_once_and_the_rest_of_a_secret_never():
    stream = StreamMasker(Masker([SECRET]))
    assert stream.feed(b"ls") + stream.release() + stream.feed(b" -l") == b"ls -l"
    assert stream.feed(b" s3") + stream.release() + stream.feed(SECRET[2:] + b"!") == b" s3***!"
