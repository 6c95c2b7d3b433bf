import random

from pykueue.api.kinds import NAMESPACE
from pykueue.api.records.meta import Meta, Unstructured
from pykueue.core.ordering import Ordering
from pykueue.core.view import Index
from pykueue.engine.store import Store

BY_GROUP = Index(NAMESPACE, lambda record: [record.body["group"]])
BY_RANK = Ordering(BY_GROUP, lambda record: record.body["rank"])


def test_an_ordering_agrees_with_sorting_as_groups_grow_and_shrink():
    draw, store = random.Random(1), Store([NAMESPACE], lambda *_: None, lambda *_: False)
    for version in range(1, 1500):
        key = "", str(draw.randrange(30))
        old = store.get(NAMESPACE, key)
        if old and draw.random() < (0.9 if version // 300 % 2 else 0.1):
            store.remove(NAMESPACE, key, old.meta.uid)
        else:
            meta = Meta(*key, old.meta.uid if old else str(version), version)
            body = {"group": draw.choice("aab"), "rank": draw.choice([None, 0, 1, 2, 3])}
            store.put(NAMESPACE, Unstructured(meta, body))
        above = draw.choice([None, 0, 2])
        found = list(BY_RANK.of(store, "a", above))
        ranks = (record.body["rank"] for record in store.find(BY_GROUP, "a"))
        expected = [rank for rank in ranks if rank is not None and (above is None or rank > above)]
        assert [record.body["rank"] for record in found] == sorted(expected)
        assert all(store.get(NAMESPACE, record.meta.key) is record for record in found)
