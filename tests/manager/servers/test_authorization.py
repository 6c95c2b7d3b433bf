import pytest
from aiohttp.test_utils import make_mocked_request

from pykueue.manager.servers import authorization as module
from pykueue.manager.servers.authorization import (
    GRANT_SECONDS,
    REFUSAL_SECONDS,
    Authorizer,
    Caller,
    Denied,
    ResourceAttributes,
)
from tests.manager.fake_api import status
from tests.manager.reviews import ReviewingApi, bearer

LIST = ResourceAttributes("list", "kueue.x-k8s.io", "workloads", namespace="team")


def request(headers):
    return make_mocked_request("GET", "/", headers)


async def test_the_whole_identity_goes_into_the_access_review():
    async with ReviewingApi(ann=["team/workloads"]) as api:
        authorizer = Authorizer(api.client)
        assert await authorizer.allows(await authorizer.authenticate(request(bearer("ann"))), LIST)
        (spec,) = api.reviews("SubjectAccessReview")
    assert spec.pop("resourceAttributes").items() >= {"verb": "list", "namespace": "team"}.items()
    assert spec == {"user": "ann", "groups": ["people"], "uid": "7", "extra": {"scope": ["a"]}}


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer  ", "Basic ann-token", "Bearer é-token"])
async def test_what_is_no_token_is_refused_without_a_review(header):
    async with ReviewingApi() as api:
        with pytest.raises(Denied) as denial:
            await Authorizer(api.client).authenticate(request({"Authorization": header}))
        assert (denial.value.status, api.seen) == (401, [])


@pytest.mark.parametrize(("granted", "seconds"), [(True, GRANT_SECONDS), (False, REFUSAL_SECONDS)])
async def test_an_answer_is_remembered_briefly(granted, seconds):
    now, rights = 100, {True: ["team/workloads"], False: []}
    async with ReviewingApi(ann=rights[granted]) as api:
        authorizer = Authorizer(api.client, lambda: now)
        assert await authorizer.allows(Caller("ann"), LIST) == granted
        api.rights["ann"] = rights[not granted]
        now += seconds - 0.1
        assert await authorizer.allows(Caller("ann"), LIST) == granted
        now += 0.2
        assert await authorizer.allows(Caller("ann"), LIST) != granted


async def test_a_grant_serves_no_other_user_or_namespace():
    async with ReviewingApi(ann=["team/workloads"]) as api:
        authorizer = Authorizer(api.client)
        await authorizer.require(Caller("ann"), LIST)
        assert not await authorizer.allows(Caller("bob"), LIST)
        with pytest.raises(Denied, match=r'"ann" cannot list resource "workloads".*"other"'):
            await authorizer.require(Caller("ann"), LIST._replace(namespace="other"))


async def test_the_oldest_answers_are_forgotten(monkeypatch):
    monkeypatch.setattr(module, "CACHE_SIZE", 2)
    async with ReviewingApi() as api:
        authorizer = Authorizer(api.client, lambda: 0)
        for name in "abcca":
            await authorizer.allows(Caller(name), LIST)
        assert [spec["user"] for spec in api.reviews("SubjectAccessReview")] == list("abca")


@pytest.mark.parametrize("code", [403, 500])
async def test_a_failed_review_grants_nothing_and_is_not_remembered(code):
    async with ReviewingApi(ann=["team/workloads"]) as api:
        authorizer, usual = Authorizer(api.client), api.spoil
        api.answer_next(status(code))
        with pytest.raises(Denied) as denial:
            await authorizer.allows(Caller("ann"), LIST)
        assert denial.value.status == 503
        api.spoil = usual
        assert await authorizer.allows(Caller("ann"), LIST)
