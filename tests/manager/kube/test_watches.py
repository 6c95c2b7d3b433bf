"""Real Kopf, on an API server that misbehaves."""

import asyncio
import contextlib
import json

import pytest
from aiohttp import web

from pykueue.api.cron_jobs import CRON_JOB
from pykueue.api.kinds import NAMESPACE, NODE, TOPOLOGY
from pykueue.api.provisioning import PROVISIONING_KINDS, PROVISIONING_REQUEST
from pykueue.api.settings import Settings
from pykueue.core.view import Unwatched
from pykueue.engine.engine import Engine
from pykueue.engine.store import Store, StoreProgress
from pykueue.manager.errors import ApiError
from pykueue.manager.kube import kopf_session, lister, pages, watch_events, watches
from pykueue.manager.kube.client import Reply, path_of
from tests.manager.fake_api import FakeApi, LongCall, running, shared, status, until

EXPIRED = {"type": "ERROR", "object": {"code": 410}}
BROKEN = {"type": "ERROR", "object": {"code": 500}}


class Recorder:
    """Stands in for the engine, and records what the lister gives it."""

    kinds = (NODE, TOPOLOGY)

    def __init__(self):
        self.observed, self.lists, self.restores = [], {}, []
        self.store = Store(self.kinds, lambda *_: None, lambda *_: False)

    @property
    def loaded(self):
        return len(self.lists) == len(self.kinds)

    def observe(self, kind, obj, deleted=False):
        self.observed.append((obj["metadata"]["name"], deleted))
        record = kind.parse(obj)
        if deleted:
            self.store.remove(kind, record.meta.key, record.meta.uid)
        else:
            self.store.put(kind, record)

    def set_unwatched(self, kind, cause):
        self.store.set_unwatched(kind, cause)

    def listed(self, kind, uids, version):
        assert {name for name, _ in self.observed} >= uids
        self.lists[kind] = (uids, version)
        self.store.listed(kind, uids, version)


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(watches, "DISCOVERY_SECONDS", 0.02)
    monkeypatch.setattr(watches, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(watches, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(pages, "PAGE_OBJECTS", 2)
    for module in (kopf_session, lister, watches):
        monkeypatch.setattr(module, "FIRST_PAGE_OBJECTS", 2)


@contextlib.asynccontextmanager
async def watched(nodes="abc", spoil=lambda request: None, kinds=(NAMESPACE, NODE), early=()):
    async with FakeApi() as api:
        api.kinds, api.spoil, engine = list(kinds), spoil, Recorder()
        for name in nodes:
            api.add(NODE, name)
        engine.shared = shared(engine)
        under_test = lister.Lister(engine.shared, api.client, lambda: None, engine.restores.append)
        engine.lister = under_test
        watcher = watches.Watches(api.credentials, api.client, under_test, lambda: None)
        async with running(watcher.run(engine.kinds, [TOPOLOGY], early)):
            await under_test.loaded.wait()
            yield api, engine


def tell(api, event, kind=NODE):
    api.watches[path_of(kind)].put_nowait(event)


async def test_a_list_is_read_once_in_pages_and_the_watch_starts_from_its_version():
    async with watched("abcde") as (api, engine):
        assert engine.lists[NODE] == (set("abcde"), 5)
        tell(api, {"type": "DELETED", "object": api.add(NODE, "a")})
        await until(lambda: ("a", True) in engine.observed)
        assert len(engine.observed) == 6
        *pages, watch = (seen.query for seen in api.seen if seen.path == path_of(NODE))
        assert [page.get("continue") for page in pages] == [None, "2", "4"]
        assert watch["resourceVersion"] == "5"
        assert not api.writes()


async def test_the_pages_of_a_long_list_grow_to_a_bound(monkeypatch):
    monkeypatch.setattr(pages, "LONG_LIST", 20)
    async with watched([f"n{i}" for i in range(200)]) as (api, engine):
        assert len(engine.observed) == len(engine.lists[NODE][0]) == 200
        sizes = [int(seen.query["limit"]) for seen in api.seen if "continue" in seen.query]
        assert sizes == sorted(sizes) and (sizes[0], sizes[-1]) == (2, 8)


async def test_an_early_list_begins_before_discovery_ends_and_is_not_repeated():
    listed = asyncio.Event()

    async def after_the_list():
        await listed.wait()
        return status(503)

    def spoil(request):
        if request.query.get("continue") == "4":
            listed.set()
        return after_the_list() if request.path == "/api/v1" and not listed.is_set() else None

    async with watched("abcde", spoil, early=[NODE]) as (api, engine):
        tell(api, {"type": "ADDED", "object": api.add(NODE, "new")})
        await until(lambda: ("new", False) in engine.observed)
        assert len(engine.observed) == 6
        assert [s.query["resourceVersion"] for s in api.seen if "watch" in s.query] == ["5"]


async def test_no_list_overtakes_an_early_one_though_kopfs_first_request_fails():
    retried, first_pages = asyncio.Event(), []

    async def late_page(page):
        await retried.wait()
        await asyncio.sleep(0.05)
        return web.json_response(page)

    def spoil(request):
        if request.path != path_of(NODE) or "watch" in request.query:
            return None
        if "continue" in request.query:
            ghost = {"metadata": {"name": "ghost", "uid": "ghost", "resourceVersion": "1"}}
            page = {"metadata": {"resourceVersion": "3"}, "items": [ghost]}
            return None if retried.is_set() else late_page(page)
        first_pages.append(request)
        if len(first_pages) == 3:
            retried.set()
        return status(503) if len(first_pages) == 2 else None

    async with watched(spoil=spoil, early=[NODE]) as (_, engine):
        await until(lambda: ("ghost", False) in engine.observed)
        await until(lambda: engine.lists[NODE][0] == set("abc"))
        assert engine.store.get(NODE, ("", "ghost")) is None


async def test_an_early_list_that_fails_is_made_again():
    failures = [status(500)]

    def spoil(request):
        return failures.pop() if "continue" in request.query and failures else None

    async with watched(spoil=spoil, early=[NODE]) as (_, engine):
        assert engine.lists[NODE] == (set("abc"), 3)
        assert not failures


async def test_an_event_whose_version_is_stored_is_skipped_and_the_watch_resumes_after_it():
    async with watched() as (api, engine):
        written = api.add(NODE, "a")
        engine.observe(NODE, written)
        tell(api, {"type": "MODIFIED", "object": written})
        tell(api, None)
        await until(lambda: any(seen.query.get("resourceVersion") == "4" for seen in api.seen))
        tell(api, {"type": "DELETED", "object": written})
        await until(lambda: ("a", True) in engine.observed)
        assert engine.observed[3:] == [("a", False), ("a", True)]


async def test_a_burst_of_events_arrives_in_order_with_few_on_their_way(monkeypatch):
    waiting, deliver = [], watch_events.WatchEvents.deliver

    def counting(events, kind, event):
        waiting.append(len(events._undelivered))
        deliver(events, kind, event)

    monkeypatch.setattr(watch_events.WatchEvents, "deliver", counting)
    async with watched() as (api, engine):
        burst = [{"type": "MODIFIED", "object": api.add(NODE, "a")} for _ in range(300)]
        burst.append({"type": "DELETED", "object": api.add(NODE, "a")})
        tell(api, "\n".join(map(json.dumps, burst)).encode())
        await until(lambda: ("a", True) in engine.observed)
        assert engine.observed[3:] == [("a", False)] * 300 + [("a", True)]
        assert max(waiting) <= watch_events.MAX_UNDELIVERED


@pytest.mark.parametrize("error", [EXPIRED, BROKEN], ids=["410", "an error that ends Kopf"])
async def test_a_broken_watch_leads_to_a_list_that_shows_what_vanished(error):
    async with watched() as (api, engine):
        del api.objects[path_of(NODE, "", "b")]
        tell(api, error)
        await until(lambda: engine.lists[NODE][0] == {"a", "c"})


async def test_an_event_that_a_list_has_overtaken_is_dropped():
    async with watched() as (api, engine):
        ghost = {"metadata": {"name": "ghost", "uid": "ghost", "resourceVersion": "2"}}
        tell(api, {"type": "ADDED", "object": ghost})
        tell(api, {"type": "ADDED", "object": api.add(NODE, "new")})
        await until(lambda: ("new", False) in engine.observed)
        assert ("ghost", False) not in engine.observed


@pytest.mark.parametrize("asked_by", ["a new leader", "the engine"])
async def test_a_page_that_a_list_has_overtaken_brings_back_no_deleted_object(asked_by):
    async with watched() as (_, engine):
        ghost = {"metadata": {"name": "ghost", "uid": "ghost", "resourceVersion": "1"}}
        text = json.dumps({"metadata": {"resourceVersion": "1"}, "items": [ghost]})
        late = pages.Page(NODE, 2, Reply(200, text.encode()))
        if asked_by == "a new leader":
            await engine.lister.load(NODE, (StoreProgress(0, 0), late))
        else:
            await engine.lister.observe_read(NODE, late)
        assert engine.store.get(NODE, ("", "ghost")) is None


@pytest.mark.parametrize("code", [403, 410, 500])
async def test_a_list_that_breaks_off_is_never_taken_for_complete(code):
    failures = [status(code) for _ in range(3)]

    def spoil(request):
        return failures.pop() if "continue" in request.query and failures else None

    async with watched(spoil=spoil) as (_, engine):
        assert engine.lists[NODE] == (set("abc"), 3)
        assert not failures


async def test_a_start_outlasts_any_number_of_errors():
    failures = [status(503) for _ in range(20)]
    async with watched(spoil=lambda _: failures.pop() if failures else None) as (_, engine):
        assert engine.lists[NODE][0] == set("abc")


async def test_a_kind_is_watched_once_its_crd_comes_and_the_others_are_not_listed_again():
    async with watched() as (api, engine):
        api.add(TOPOLOGY, "racks")
        api.kinds.append(TOPOLOGY)
        await until(lambda: engine.lists[TOPOLOGY][0] == {"racks"})
        tell(api, {"type": "ADDED", "object": api.add(TOPOLOGY, "hosts")}, TOPOLOGY)
        await until(lambda: ("hosts", False) in engine.observed)
        assert engine.observed.count(("a", False)) == 1


async def test_a_watch_resumes_with_a_rotated_token():
    async with watched() as (api, engine):
        await until(lambda: any("watch" in seen.query for seen in api.seen))
        api.rotate_token("second")
        tell(api, None)
        tell(api, {"type": "ADDED", "object": api.add(NODE, "new")})
        await until(lambda: ("new", False) in engine.observed)


async def test_a_kind_that_we_may_not_list_delays_no_other_and_joins_once_we_may():
    async with watched() as (api, engine):
        await until(lambda: engine.lists[TOPOLOGY] == (set(), 0))
        api.forbidden.add("watch topologies")
        api.kinds.append(TOPOLOGY)
        api.add(TOPOLOGY, "racks")
        await until(lambda: len(api.writes()) > 4)
        assert not any(seen.path == path_of(TOPOLOGY) for seen in api.seen)
        api.forbidden.clear()
        await until(lambda: engine.lists[TOPOLOGY][0] == {"racks"})


async def test_the_engine_hears_of_a_missing_crd_and_of_a_right_that_is_lost(monkeypatch):
    monkeypatch.setattr(lister, "FORBIDDEN_SECONDS", 0.05)
    async with watched() as (api, engine):
        await until(lambda: engine.store.unwatched(TOPOLOGY) is Unwatched.NO_CRD)
        api.kinds.append(TOPOLOGY)
        api.add(TOPOLOGY, "racks")
        await until(lambda: engine.store.unwatched(TOPOLOGY) is None)
        await until(lambda: any("watch" in s.query for s in api.seen if "topologies" in s.path))
        api.spoil = lambda seen: status(403) if seen.path == path_of(TOPOLOGY) else None
        tell(api, None, TOPOLOGY)
        await until(lambda: engine.store.unwatched(TOPOLOGY) is Unwatched.NO_RIGHT)
        assert engine.store.get(TOPOLOGY, ("", "racks"))
        api.spoil = lambda seen: None
        await until(lambda: engine.store.unwatched(TOPOLOGY) is None)


async def test_pod_templates_are_watched_only_where_provisioning_requests_are_installed():
    engine = Engine(Settings(frameworks=("batch/job",)))
    async with FakeApi() as api:
        api.kinds = [kind for kind in engine.kinds if kind is not PROVISIONING_REQUEST]
        api.version = 2  # A real server's is above that of a kind which is only taken for empty.
        under_test = lister.Lister(shared(engine), api.client, lambda: None, pytest.fail)
        watcher = watches.Watches(api.credentials, api.client, under_test, lambda: None)
        async with running(watcher.run(engine.kinds, engine.optional_kinds)):
            await until(lambda: engine.loaded)
            await until(lambda: engine.store.unwatched(PROVISIONING_REQUEST) is Unwatched.NO_CRD)
            assert {seen.path for seen in api.seen}.isdisjoint(map(path_of, PROVISIONING_KINDS))
            api.kinds.append(PROVISIONING_REQUEST)
            await until(lambda: not any(map(engine.store.unwatched, PROVISIONING_KINDS)))


async def test_the_manager_starts_without_the_right_to_read_cronjobs():
    engine = Engine(Settings(frameworks=("batch/job",)))
    async with FakeApi() as api:
        api.kinds = list(engine.kinds)
        api.forbidden.add("list cronjobs")
        api.spoil = lambda seen: status(403) if seen.path == path_of(CRON_JOB) else None
        under_test = lister.Lister(shared(engine), api.client, lambda: None, pytest.fail)
        watcher = watches.Watches(api.credentials, api.client, under_test, lambda: None)
        async with running(watcher.run(engine.kinds, engine.optional_kinds)):
            await until(lambda: engine.loaded)
    assert CRON_JOB in engine.kinds


async def test_an_event_too_deep_for_kopfs_parser_breaks_no_watch():
    async with watched() as (api, engine):
        deep = json.dumps({"type": "ADDED", "object": api.add(NODE, "deep", odd="here")})
        tell(api, deep.replace('"here"', "[" * 9000 + "]" * 9000).encode())
        tell(api, {"type": "ADDED", "object": api.add(NODE, "next")})
        await until(lambda: {("deep", False), ("next", False)} <= set(engine.observed))
        assert engine.observed.count(("a", False)) == 1


@pytest.mark.parametrize("hangs", [False, True], ids=["fails", "hangs"])
async def test_another_operators_kind_that_cannot_be_listed_delays_no_other(hangs):
    def spoil(request):
        if request.path == path_of(TOPOLOGY):
            return asyncio.sleep(3600) if hangs else status(500, "conversion webhook failed")
        return None

    async with watched(spoil=spoil, kinds=(NAMESPACE, NODE, TOPOLOGY)) as (_, engine):
        assert engine.lists[NODE][0] == set("abc")


@pytest.mark.parametrize("hangs", [False, True], ids=["fails", "hangs"])
async def test_a_webhook_on_the_review_of_our_rights_blocks_no_list(hangs):
    def spoil(request):
        if request.method == "POST":
            return asyncio.sleep(3600) if hangs else status(500, "failed calling webhook")
        return None

    async with watched(spoil=spoil, kinds=(NAMESPACE, NODE, TOPOLOGY)) as (api, engine):
        tell(api, {"type": "ADDED", "object": api.add(TOPOLOGY, "racks")}, TOPOLOGY)
        await until(lambda: ("racks", False) in engine.observed)


async def test_a_watch_that_fails_is_reported_with_its_cause_until_it_works():
    async with watched() as (api, engine):
        await until(lambda: any("watch" in seen.query for seen in api.seen))
        api.spoil = lambda seen: (
            status(403, "nodes is forbidden") if "watch" in seen.query else None
        )
        tell(api, None)
        assert await until(engine.lister.failures) == {NODE: "nodes is forbidden"}
        api.answer_next()
        await until(lambda: not engine.lister.failures())


def fail_next_watch(api):
    failures = [status(503)]
    api.spoil = lambda seen: failures.pop() if failures and "watch" in seen.query else None


# What happens after the backup, and the revision at which the restored etcd goes on.
RESTORES = {
    "an edit is undone": ("MODIFIED", 1000),
    "a deletion is undone": ("DELETED", 1000),
    "the revision goes back": ("ADDED", 3),
    "the revision has caught up": ("MODIFIED", 4),
}


@pytest.mark.parametrize(("change", "revision"), RESTORES.values(), ids=RESTORES)
async def test_a_restore_of_etcd_is_noticed(change, revision):
    async with watched() as (api, engine):
        backup, name = dict(api.objects), "new" if change == "ADDED" else "a"
        tell(api, {"type": change, "object": api.add(NODE, name)})
        await until(lambda: len(engine.observed) == 4)
        api.objects, api.version = backup, revision
        if revision > 3:  # otherwise we see nothing of the outage, as if we had been frozen
            fail_next_watch(api)
        tell(api, None)
        await until(lambda: engine.restores)


async def test_a_restore_of_etcd_is_noticed_by_an_event_that_still_waits_for_the_engine():
    async with watched() as (api, engine):
        engine.shared.submit(long := LongCall())
        backup = dict(api.objects)
        engine.lister.observe_event(NODE, api.add(NODE, "new"), deleted=False)
        api.objects, api.version = backup, 3
        checking = asyncio.create_task(engine.lister.check_version(NODE))
        await until(lambda: long.turns > 2)
        long.may_end = True
        with pytest.raises(ApiError, match="older version"):
            await checking
        assert engine.restores


async def test_an_outage_with_newer_objects_is_no_restore():
    async with watched() as (api, engine):
        await until(lambda: any("watch" in seen.query for seen in api.seen))
        api.add(NODE, "a")
        del api.objects[path_of(NODE, "", "b")]
        fail_next_watch(api)
        tell(api, None)
        await until(lambda: engine.lists[NODE][0] == {"a", "c"})
        assert not engine.restores
