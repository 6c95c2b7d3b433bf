import orjson
import pytest

from pykueue.api.json_text import MAX_PARSED_DEPTH, decode, encode, has_unparsed_part
from pykueue.api.objects import clone


def nested(depth, core=b'"]}\\"\xc3\xa9[{\\\\"'):
    return b'{"a":[' * (depth // 2) + core + b"]}" * (depth // 2)


@pytest.mark.parametrize(
    "depth", [2, MAX_PARSED_DEPTH - 2, MAX_PARSED_DEPTH, 254, 300, 1000, 1100, 10_000]
)
def test_any_depth_that_the_api_server_stores_is_read_and_written_back_whole(depth):
    text = b'{"name":"x","deep":%b,"more":%b,"after":1}' % (nested(depth), nested(depth, b"null"))
    value = decode(text)
    assert (value["name"], value["after"]) == ("x", 1)
    assert has_unparsed_part(value) == (depth >= MAX_PARSED_DEPTH)
    assert encode({"wrapped": [clone(value)]}) == b'{"wrapped":[%b]}' % text
    assert decode(text) == value


def test_brackets_in_strings_are_no_depth():
    value = {"script": "{[" * 2000, "deep": "here"}
    text = orjson.dumps(value).replace(b'"here"', nested(2000))
    assert decode(text)["script"] == value["script"]


@pytest.mark.parametrize("text", [b"", b"<html>", b'{"a":', b"[" * 5000, b'"' + b'\\"' * 50_000])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError):
        decode(text)
