"""A fake API server that answers TokenReviews and SubjectAccessReviews."""

from aiohttp import web

from tests.manager.fake_api import FakeApi


class ReviewingApi(FakeApi):
    """The token `NAME-token` is that of the user NAME. `rights` maps users to what they may get."""

    def __init__(self, **rights):
        super().__init__()
        self.rights, self.spoil = rights, self._review

    def reviews(self, kind):
        return [seen.body["spec"] for seen in self.writes() if seen.body["kind"] == kind]

    def _review(self, request):
        if request.method != "POST":
            return None
        spec = request.body["spec"]
        if request.path == "/apis/authentication.k8s.io/v1/tokenreviews":
            name = spec["token"].removesuffix("-token")
            user = {"username": name, "groups": ["people"], "uid": "7", "extra": {"scope": ["a"]}}
            status = {"authenticated": True, "user": user} if name != spec["token"] else {}
        else:
            assert request.path == "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            asked = spec.get("resourceAttributes") or spec["nonResourceAttributes"]
            right = asked.get("path") or f"{asked['namespace']}/{asked['resource']}"
            status = {"allowed": right in self.rights.get(spec["user"], ())}
        return web.json_response({"status": status})


def bearer(user):
    return {"Authorization": f"Bearer {user}-token"}
