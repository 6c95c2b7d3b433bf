"""The commands against a small API server on loopback, through kubeconfigs as people have them."""

import json
import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from click.testing import CliRunner

from pykueue.cli.connection import Connection
from pykueue.cli.main import main

JOBS = "/apis/batch/v1/namespaces/team/jobs"
WHY = "/apis/visibility.kueue.x-k8s.io/v1beta2/namespaces/team/explanations/a"
RESOURCE = {"resource": "jobs", "responseKind": {"kind": "Job"}, "scope": "Namespaced"}
VERSION = {"version": "v1", "resources": [RESOURCE | {"verbs": ["patch"]}]}
DISCOVERY = {"items": [{"metadata": {"name": "batch"}, "versions": [VERSION]}]}
QUEUED = {"uid": "1", "labels": {"kueue.x-k8s.io/queue-name": "main"}}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        answers = self.server.answers
        found = answers.get(self.path) or answers.get(self.path.partition("?")[0])
        status, answer = found or (404, "404 page not found")
        self.send_response(status)
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_GET = do_PATCH = answer


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The current context is `team`. Its user is in a second file."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answers = [], {"/api": (200, {}), "/apis": (200, DISCOVERY)}
        url = f"http://127.0.0.1:{server.server_port}"
        first = {
            "current-context": "team",
            "clusters": [{"name": "c", "cluster": {"server": url}}],
            "contexts": [
                {"name": "team", "context": {"cluster": "c", "user": "u", "namespace": "team"}},
                {"name": "bare", "context": {"cluster": "c", "user": "u"}},
            ],
        }
        second = {"current-context": "bare", "users": [{"name": "u", "user": {"token": "t"}}]}
        files = tmp_path / "first", tmp_path / "second"
        for file, content in zip(files, (first, second), strict=True):
            file.write_text(yaml.safe_dump(content), "utf-8-sig", newline="\r\n")
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def run(words):
    return CliRunner().invoke(main, words.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "namespace"),
    [({}, "team"), ({"context": "bare"}, "default"), ({"namespace": "mine"}, "mine")],
)
def test_the_namespace_is_kubectls(server, options, namespace):
    assert Connection(**options).namespace == namespace


def test_a_list_is_read_to_its_last_page(server):
    page = {"apiVersion": "batch/v1", "kind": "JobList"}
    server.answers[JOBS] = 200, page | {"metadata": {"continue": "more"}, "items": [{"n": 1}]}
    server.answers[f"{JOBS}?limit=500&continue=more"] = (
        200,
        page | {"metadata": {}, "items": [{"n": 2}]},
    )
    with closing(Connection()) as connection:
        jobs = [(job["kind"], job["n"]) for job in connection.list(JOBS)]
    assert jobs == [("Job", 1), ("Job", 2)]
    assert {authorization for _, authorization, _ in server.seen} == {"Bearer t"}


def test_an_object_of_any_depth_is_read_and_written_whole(server):
    deep = '{"spec":' + "[" * 10_000 + "]" * 10_000 + "}"
    server.answers[f"{JOBS}/a"] = 200, deep
    with closing(Connection()) as connection:
        connection.patch(f"{JOBS}/a", connection.get(f"{JOBS}/a"))
    assert server.seen[-1][2] == deep.encode()


@pytest.mark.parametrize("command", ["why", "top", "pause", "resume", "plan", "snapshot"])
def test_each_command_takes_the_flags_of_impersonation(command):
    assert {"--as", "--as-group", "--as-uid"} <= set(run(f"{command} --help").output.split())


@pytest.mark.parametrize(
    ("flags", "said"),
    [("--context=absent", "absent"), ("--kubeconfig=/absent/file", "no such file")],
)
def test_an_unusable_kubeconfig_is_named(server, flags, said):
    done = run(f"why job/a {flags}")
    assert (done.exit_code, said in done.output) == (1, True)


FAILURES = {
    "no manager": (404, "404 page not found", "No pykueue manager"),
    "Kueue": (404, {"message": "could not find", "details": {}}, "No pykueue manager"),
    "no job": (404, {"message": "", "details": {"name": "a"}}, "There is no job/a"),
    "manager down": (503, "service unavailable", "does not answer"),
    "no right": (403, {"message": "forbidden"}, "kueue-batch-user-role"),
    "expired": (401, {"message": "Unauthorized"}, "Log in again"),
}


@pytest.mark.parametrize(("status", "answer", "said"), FAILURES.values(), ids=FAILURES)
def test_why_fails_with_a_remedy(server, status, answer, said):
    server.answers[WHY] = status, answer
    done = run("why job/a")
    assert (done.exit_code, said in done.stderr, done.stdout) == (1, True, "")


PAUSED = QUEUED | {"annotations": {"pykueue/paused": "true"}}
CHILD = {
    "uid": "1",
    "ownerReferences": [
        {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "uid": "2", "name": "all"}
    ],
}
PAUSES = {
    "pause": ("pause", QUEUED, "job/a paused", ["true"]),
    "pause again": ("pause", PAUSED, "job/a is already paused", []),
    "resume": ("resume", PAUSED, "job/a resumed", [None]),
    "resume again": ("resume", QUEUED, "job/a is not paused", []),
    "not queued": ("pause", {"uid": "1"}, "Put it in a queue first", []),
    "a child": ("pause", CHILD, "Name its owner, jobset/all", []),
}


@pytest.mark.parametrize(("verb", "metadata", "said", "written"), PAUSES.values(), ids=PAUSES)
def test_pausing_writes_the_annotation_alone(server, verb, metadata, said, written):
    server.answers[f"{JOBS}/a"] = 200, {"metadata": metadata}
    assert said in run(f"{verb} job/a").output
    bodies = [json.loads(body) for path, _, body in server.seen if body and "dryRun" not in path]
    assert bodies == [
        {"metadata": {"uid": "1", "annotations": {"pykueue/paused": value}}} for value in written
    ]


def test_a_kind_that_the_manager_does_not_queue_is_not_paused(server):
    server.answers[f"{JOBS}/a"] = 200, {"metadata": QUEUED}
    server.answers[WHY] = 400, {"message": "pykueue does not queue Job.batch here"}
    done = run("pause job/a")
    assert (done.exit_code, "does not queue" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("wh", ["why"]), ("why jo", ["job/", "jobset/"]), ("pause job/t", ["job/train"])],
)
def test_completion(server, typed, offered):
    items = [{"metadata": {"name": name}} for name in ("train", "other")]
    server.answers[JOBS] = 200, {"apiVersion": "", "kind": "", "metadata": {}, "items": items}
    asked = {"COMP_WORDS": f"pykueue {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = asked | {"_PYKUEUE_COMPLETE": "bash_complete"}
    lines = CliRunner().invoke(main, prog_name="pykueue", env=env).stdout.split()
    assert [line.partition(",")[2] for line in lines] == offered
