"""Kubeconfigs, and what becomes of them. e2e/commands/test_like_kubectl.py runs kubectl on these.

Each case prepares a site, and returns who the API server must see, or a phrase of the refusal.
Every secret in a case that is refused has `s3cret` in it.
"""

import json
import os
import sys
from urllib.parse import parse_qs

import yaml
from cryptography import x509

from tests.kubeconfig.certificates import NAME, Certificate
from tests.kubeconfig.servers import PROXY_LOGIN_IN_URL, HttpProxy, SocksProxy
from tests.kubeconfig.site import EXEC_V1, credential, encoded, jwt

CASES = {}
TOKEN = {"token": "s3cret"}
NO_AUTHORITY = {"certificate-authority-data": None}


def bearer(token="s3cret"):
    return {"authorization": f"Bearer {token}"}


def case(prepare):
    CASES[prepare.__name__.replace("_", " ")] = prepare
    return prepare


def plain(name, expected, user=None, cluster=None, flags=(), **context):
    def prepare(site):
        site.configure(user, cluster, **context)
        site.flags += flags
        return expected

    CASES[name] = prepare


def saved_as(name, expected, rewrite):
    def prepare(site):
        site.write("config", rewrite(yaml.safe_dump(site.config())))
        return expected

    CASES[name] = prepare


def with_plugin(name, expected, script, user=None, **fields):
    def prepare(site):
        site.configure(site.plugin(script, **fields) | (user or {}))
        return expected

    CASES[name] = prepare


def check(site, expected, succeeded, said=None):
    """Assert a case's outcome. Without `said`, the wording of a refusal is not checked."""
    if isinstance(expected, str):
        assert (succeeded, site.api.seen) == (False, [])
        assert said is None or (expected in said and "s3cret" not in said), said
    else:
        assert succeeded, said
        assert site.api.seen and all(who == expected for who in site.api.seen), site.api.seen
        assert not site.proxy or site.proxy.seen


# Files

saved_as("a BOM and CRLF", bearer(), lambda text: "\ufeff" + text.replace("\n", "\r\n"))
saved_as("UTF-16", bearer(), lambda text: text.encode("utf-16"))
saved_as("JSON with tabs", bearer(), lambda text: json.dumps(yaml.safe_load(text), indent="\t"))
saved_as("comments and markers", bearer(), lambda text: f"# mine\n---\n{text}---\n")
saved_as("a key twice", bearer(), lambda text: f"current-context: gone\n{text}")
saved_as("a date for a name", bearer(), lambda text: text.replace("here", "2026-01-01"))
saved_as("unknown fields", bearer(), lambda text: f"{text}preferences: {{}}\nnovel: [1]\n")
saved_as("an open quote", "line", lambda text: text.replace("s3cret", '"s3cret'))
saved_as("a list for a token", "users.0.user.token", lambda t: t.replace("s3cret", "[s3cret]"))
saved_as("another kind", "kind", lambda text: text.replace("kind: Config", "kind: Pod"))
saved_as("a name twice", "2 users are named 'u'", lambda text: f"{text}- name: u\n  user: {{}}\n")
saved_as("nested 20,000 deep", "nested", lambda text: f"{text}x: {'[' * 20_000}{']' * 20_000}")
plain("an unknown --context", "no context 'gone'", flags=["--context=gone"])
plain("an unknown --kubeconfig", "no such file", flags=["--kubeconfig=gone"])


@case
def the_first_file_wins_and_empty_or_missing_ones_are_skipped(site):
    first = site.config({"token": "first"})
    second = site.config({"token": "second", "as": "second"}) | {"current-context": "other"}
    second["contexts"].append({"name": "other", "context": {"cluster": "c", "user": "other"}})
    second["users"].append({"name": "other", "user": {"token": "other"}})
    files = [site.write("empty", ""), "", "gone", site.write("a", first), site.write("b", second)]
    site.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    return bearer("first")


@case
def each_path_is_relative_to_the_file_that_has_it(site):
    cluster = NO_AUTHORITY | {"certificate-authority": "file"}
    config = site.config({"tokenFile": "file"}, cluster)
    site.write("one/config", config | {"users": None})
    site.write("one/file", site.authority.pem)
    site.write("two/config", {"users": config["users"]})
    site.write("two/file", "from-file\n")
    site.setenv("KUBECONFIG", os.pathsep.join([".kube/one/config", ".kube/two/config"]))
    return bearer("from-file")


def _flag_and_variable(site):
    site.setenv("KUBECONFIG", str(site.configure(TOKEN | {"as": "other"})))
    site.flags.append(f"--kubeconfig={site.write('named', site.config({'token': 'named'}))}")
    return bearer("named")


CASES["--kubeconfig is not merged with the variable"] = _flag_and_variable


# Users

plain("a token", bearer())
plain(
    "a password",
    {"authorization": f"Basic {encoded('ann:pä:ss')}"},
    {"username": "ann", "password": "pä:ss"},
)
plain("a token and a password", "Keep one", TOKEN | {"username": "ann", "password": "s3cret"})
plain("a missing tokenFile", "Cannot read the tokenFile", {"tokenFile": "gone"})
plain("a token beside a missing tokenFile", bearer(), TOKEN | {"tokenFile": "gone"})
plain("a token of two lines", "line break", {"token": "s3cret\ns3cret"})
plain("a provider that is gone", "gke-gcloud-auth-plugin", {"auth-provider": {"name": "gcp"}})


@case
def a_token_file_goes_before_a_token(site):
    site.configure(TOKEN | {"tokenFile": str(site.write("token", "newer\r\n"))})
    return bearer("newer")


@case
def a_client_certificate_in_files_beside_a_token(site):
    site.configure(site.certified("ann") | TOKEN)
    return bearer() | {"certificate": "ann"}


@case
def a_client_certificate_as_data(site):
    ann = site.authority.issue("ann")
    key = encoded(ann.key())
    site.configure({"client-certificate-data": encoded(ann.pem), "client-key-data": key})
    return {"certificate": "ann"}


@case
def a_client_certificate_without_its_key(site):
    site.configure(site.certified("ann") | {"client-key": None})
    return "no client-key"


@case
def a_key_with_a_passphrase(site):
    site.configure(site.certified("ann"))
    site.write("keys/user.key", Certificate().key(b"s3cret"))
    return "no passphrase"


# Impersonation

AS_BOB = TOKEN | {"as": "bob", "as-groups": ["a", "b"]}
BOB = bearer() | {"impersonate-user": "bob", "impersonate-group": "a|b"}
plain(
    "as, with all its fields",
    BOB | {"impersonate-uid": "7", "impersonate-extra-acme.test%2fscope": "read|edit"},
    AS_BOB | {"as-uid": "7", "as-user-extra": {"acme.test/scope": ["read", "edit"]}},
)
plain(
    "--as, with all its flags",
    BOB | {"impersonate-uid": "7"},
    flags=["--as=bob", "--as-group=a", "--as-group=b", "--as-uid=7"],
)
plain("--as keeps the groups", BOB | {"impersonate-user": "cy"}, AS_BOB, flags=["--as=cy"])
plain("--as-group replaces them", BOB | {"impersonate-group": "c"}, AS_BOB, flags=["--as-group=c"])
plain("as-groups without as", "name a user", TOKEN | {"as-groups": ["a"]})
plain("--as-group without --as", "name a user", flags=["--as-group=a"])
plain("--as with a line break", "control character", flags=["--as=bob\nX: y"])

# Exec plugins

GIVES_TOKEN = f"echo '{credential(token='made')}'"
BETA = f"{EXEC_V1}beta1"
with_plugin("a plugin beside the kubeconfig", bearer("made"), GIVES_TOKEN)
with_plugin(
    "a plugin's arguments and variables",
    bearer("a-b"),
    f'printf \'{credential(BETA, token="%s-%s")}\' "$1" "$WORD"',
    apiVersion=BETA,
    interactiveMode=None,
    args=["a"],
    env=[{"name": "WORD", "value": "b"}],
)
with_plugin("a token goes before a plugin", bearer(), "exit 1", TOKEN)
with_plugin("a plugin that fails", "exit code 3. Run sso login", "echo Run sso login >&2; exit 3")
with_plugin("a missing plugin", "Try brew", "", command="no-such-plugin", installHint="Try brew")
with_plugin("a plugin that prints a bare token", "output of the exec plugin", "echo s3cret")
with_plugin("a plugin that gives nothing", "no token", f"echo '{credential()}'")
with_plugin("a plugin of another version", "Make them agree", GIVES_TOKEN, apiVersion=BETA)
with_plugin("a version that is gone", "needs the apiVersion", "", apiVersion=f"{EXEC_V1}alpha1")
with_plugin("a plugin that needs a terminal", "no terminal", GIVES_TOKEN, interactiveMode="Always")


@case
def a_plugin_that_gives_a_certificate_and_a_token(site):
    ann = site.authority.issue("ann")
    output = credential(token="made", clientCertificateData=ann.pem, clientKeyData=ann.key())
    site.configure(site.plugin(f"cat '{site.write('output', output)}'"))
    return bearer("made") | {"certificate": "ann"}


@case
def a_client_certificate_goes_before_a_plugin(site):
    site.configure(site.certified("ann") | site.plugin("exit 1"))
    return {"certificate": "ann"}


@case
def a_plugin_is_told_of_the_cluster(site):
    cluster = {
        "server": site.url,
        "tls-server-name": NAME,
        "certificate-authority-data": encoded(site.authority.pem),
        "config": {"audience": "x"},
    }
    spec = {"cluster": cluster, "interactive": False}
    expected = json.dumps({"apiVersion": EXEC_V1, "kind": "ExecCredential", "spec": spec})
    same = "import json, sys; sys.exit(json.loads(sys.argv[1]) != json.loads(sys.argv[2]))"
    script = (
        f"'{sys.executable}' -c '{same}' '{expected}' \"$KUBERNETES_EXEC_INFO\" && {GIVES_TOKEN}"
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    site.configure(
        site.plugin(script, provideClusterInfo=True),
        {"tls-server-name": NAME, "extensions": [extension]},
    )
    return bearer("made")


# The oidc auth-provider


@case
def an_id_token_that_is_still_valid(site):
    token = jwt("ann", 3600)
    site.configure(site.provider(lambda _: (500, {}), **{"id-token": token}))
    return bearer(token)


@case
def an_id_token_that_has_expired(site):
    token = jwt("ann", 3600)

    def answer(request):
        form = {"grant_type": "refresh_token", "refresh_token": "s3cret", "client_id": "kubectl"}
        if parse_qs(request.body) != {name: [value] for name, value in form.items()}:
            return 401, {}
        return 200, {"id_token": token, "access_token": "unused"}

    site.configure(site.provider(answer))
    return bearer(token)


@case
def a_refresh_token_that_is_refused(site):
    site.configure(site.provider(lambda _: (400, {"error": "invalid_grant"})))
    return "Log in again"


# Servers and authorities

INSECURE = {"insecure-skip-tls-verify": True}
plain("no verification", bearer(), cluster=NO_AUTHORITY | INSECURE)
plain("no verification, and an authority", "Keep one", cluster=INSECURE)
plain("an unknown authority", "certificate verify failed", cluster=NO_AUTHORITY)
plain("an authority twice", "Keep one", cluster={"certificate-authority": "config"})
plain("an authority that is not base64", "base64", cluster={"certificate-authority-data": "#"})
plain("an authority that is not PEM", "no PEM", cluster={"certificate-authority-data": "AAAA"})
plain("a wrong tls-server-name", "mismatch", cluster={"tls-server-name": "other.test"})


@case
def an_intermediate_authority(site):
    intermediate = Certificate(issuer=Certificate())
    site.present(intermediate.issue("api"))
    site.trust(intermediate.pem)
    return bearer()


@case
def the_second_of_two_authorities_with_one_name(site):
    old, new = Certificate("kubernetes"), Certificate("kubernetes")
    site.present(new.issue("api"))
    site.trust(old.pem + new.pem.strip())
    return bearer()


@case
def a_bundle_with_comments(site):
    site.trust(f"# Főtanúsítvány\n{Certificate().pem}\n{site.authority.pem}".replace("\n", "\r\n"))
    return bearer()


@case
def a_tls_server_name(site):
    site.present(site.authority.issue("api", [x509.DNSName("inner.test")]))
    site.configure(cluster={"tls-server-name": "inner.test"})
    return bearer()


@case
def an_ipv6_server(site):
    site.serve("::1")
    site.configure()
    return bearer()


@case
def a_server_with_a_path(site):
    site.api.answer = lambda request: None if request.path.startswith("/k8s/c-1/") else (404, {})
    site.configure(cluster={"server": f"{site.url}/k8s/c-1/"})
    return bearer()


# Proxies


def proxy_url(site, scheme, login=PROXY_LOGIN_IN_URL):
    site.proxy = site.start(SocksProxy if scheme == "socks5" else HttpProxy)
    if scheme == "https":
        site.present(site.authority.issue("proxy"), site.proxy)
    return f"{scheme}://{login}@127.0.0.1:{site.proxy.port}"


def proxied(scheme):
    def by_field(site):
        server = f"https://{NAME}:{site.api.port}"
        site.configure(cluster={"server": server, "proxy-url": proxy_url(site, scheme)})
        return bearer()

    def by_variable(site):
        site.setenv("HTTPS_PROXY", proxy_url(site, scheme))
        site.configure(cluster={"server": f"https://{NAME}:{site.api.port}"})
        return bearer()

    def to_loopback(site):
        site.configure(cluster={"proxy-url": proxy_url(site, scheme), "tls-server-name": NAME})
        return bearer()

    def with_a_wrong_password(site):
        site.configure(cluster={"proxy-url": proxy_url(site, scheme, "ann:s3cret-old")})
        return "SOCKS proxy" if scheme == "socks5" else "407"

    for prepare in (by_field, by_variable, to_loopback, with_a_wrong_password):
        CASES[f"{scheme} proxy {prepare.__name__.replace('_', ' ')}"] = prepare


proxied("http")
proxied("https")
proxied("socks5")
plain("an unknown kind of proxy", "proxy-url", cluster={"proxy-url": "ftp://a:s3cret@127.0.0.1"})


@case
def the_variable_never_proxies_loopback(site):
    site.setenv("HTTPS_PROXY", proxy_url(site, "http", "refused:refused"))
    site.proxy = None
    return bearer()


@case
def credentials_do_not_cross_a_network_in_the_clear(site):
    site.api.tls = None
    site.setenv("http_proxy", proxy_url(site, "http"))
    site.configure(AS_BOB, {"server": f"http://{NAME}:{site.api.port}"})
    return {"impersonate-user": "bob", "impersonate-group": "a|b"}
