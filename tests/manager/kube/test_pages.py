"""Lists of any shape are read whole, in pages and slices that are bounded by bytes."""

import json

import orjson
import pytest

from pykueue.api.json_text import encode
from pykueue.api.kinds import NODE
from pykueue.manager import json_list
from pykueue.manager.errors import ApiError
from pykueue.manager.kube import pages
from pykueue.manager.kube.client import Reply
from pykueue.manager.kube.pages import Page, Pager
from tests.manager.fake_api import FakeApi

TYPE = {"apiVersion": "v1", "kind": "Node"}
METADATA = {"resourceVersion": "7", "continue": "next"}
# Each of these looks like the place where one listed object ends and the next begins.
DECOYS = {
    "none": {},
    "nested objects": {"claims": [{"metadata": {"name": "x"}}, TYPE | {"metadata": {}}] * 20},
    "text": {"note": '\\"},{"metadata":{]}[' * 20},
}
LAYOUTS = {
    "built-in": lambda items: orjson.dumps({"metadata": METADATA, "items": items}),
    "custom": lambda items: orjson.dumps(
        {"items": [TYPE | item for item in items], "metadata": METADATA}
    ),
    "indented": lambda items: json.dumps({"metadata": METADATA, "items": items}, indent=1).encode(),
}


@pytest.mark.parametrize("decoy", DECOYS.values(), ids=DECOYS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("count", [0, 1, 60])
def test_a_page_gives_every_object_and_parses_little_at_a_time(monkeypatch, count, layout, decoy):
    parsed, decode = [0], json_list.decode
    monkeypatch.setattr(json_list, "decode", lambda data: parsed.append(len(data)) or decode(data))
    monkeypatch.setattr(json_list, "SLICE_BYTES", 300)
    items = [{"metadata": {"name": f"é{i}"}, "spec": decoy} for i in range(count)]
    page = Page(NODE, count, Reply(200, layout(items)))
    assert (page.version, page.continue_token) == (7, "next")
    assert list(page) == [item | TYPE for item in items]
    assert max(parsed) <= 2 * 300 + len(layout(items[-1:]))


def test_a_page_may_have_null_for_its_items():
    assert list(Page(NODE, 1, Reply(200, LAYOUTS["built-in"](None)))) == []


def test_an_object_too_deep_for_the_parser_is_kept_whole(monkeypatch):
    monkeypatch.setattr(json_list, "SLICE_BYTES", 10)
    deep = b"[" * 9000 + b"]" * 9000
    text = LAYOUTS["built-in"]([{"metadata": {}, "odd": "here"}] * 2).replace(b'"here"', deep)
    assert [deep in encode(obj) for obj in Page(NODE, 2, Reply(200, text))] == [True, True]


@pytest.mark.parametrize(
    "text",
    [b"<html>", b"{}", b'{"metadata":{"resourceVersion":"7"},"items":[{"a":1},{"a":[}]}'],
    ids=["no JSON", "no list", "a broken object"],
)
def test_a_garbled_answer_is_an_error(monkeypatch, text):
    monkeypatch.setattr(json_list, "SLICE_BYTES", 3)
    with pytest.raises(ApiError):
        list(Page(NODE, 2, Reply(200, text)))


async def test_pages_are_bounded_by_bytes_even_where_objects_suddenly_grow(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 10_000)
    monkeypatch.setattr(pages, "MAX_ANSWER_BYTES", 50_000)
    lengths, taken = [0] * 100 + [4000] * 100 + [80_000] + [0] * 10, []

    async def take(page):
        taken.append(page)

    async with FakeApi() as api:
        api.kinds = [NODE]
        for number, length in enumerate(lengths):
            api.add(NODE, f"n{number}", note="x" * length)
        pager = Pager(api.client, NODE)
        await pager.read(await pager.fetch(10), take)
    assert [len(obj["note"]) for page in taken for obj in page] == lengths
    assert [page.limit for page in taken if page.size > 50_000] == [1]
