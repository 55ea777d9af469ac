import base64
import socket
import ssl
import subprocess
import sys
import threading
import time
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from harness.cluster import client
from harness.cluster.client import connect
from harness.cluster.connection import Connection
from harness.cluster.indices import describe
from harness.cluster.transports import OpenSearchTransport
from harness.util.errors import ClusterError, HarnessError, StudyError
from tests.support.proxy import DROP, Reply, busy, demand_authorization, proxy, read_only, refuse
from tests.support.shop import shop

SECRET = "s3cr/et#p@ss"
BASIC = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path / "ca.pem"


@pytest.fixture(params=["opensearch-py", "elastic-transport"])
def either_transport(request, monkeypatch):
    """An API key makes the first request go through Elastic's transport."""
    if request.param == "elastic-transport":
        monkeypatch.setenv("BM25_HARNESS_API_KEY", "a2V5")


def server_tls(authority, host="127.0.0.1", *, clients=False):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    if clients:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def failure(connection):
    with pytest.raises(HarnessError) as raised:
        connect(connection)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_the_engine_is_recognised_and_gets_its_own_transport(cluster):
    assert cluster.info.release >= (2, 0)
    assert cluster.info.cluster_uuid
    assert type(cluster._transport).__name__.lower().startswith(cluster.info.distribution)


@pytest.mark.parametrize("rule", [refuse(r"^GET /$", 405), read_only()], ids=["no root", "no monitoring"])
def test_the_engine_is_recognised_without_its_root_page(cluster, engine_url, rule):
    with shop(cluster, count=1) as made, proxy(engine_url, rule, refuse(r"^GET /$")) as front:
        limited = connect(front.url)
        assert limited.info.distribution == cluster.info.distribution
        assert limited.info.release[0] == cluster.info.release[0]
        assert describe(limited, made.alias).documents == 1


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"USER": "ann", "PASSWORD": SECRET}, BASIC),
        ({"API_KEY": "aWQ6a2V5"}, "ApiKey aWQ6a2V5"),
        ({"API_KEY": "id:key\n"}, "ApiKey aWQ6a2V5"),
        ({"TOKEN": "abc.def"}, "Bearer abc.def"),
    ],
)
def test_credentials_come_from_the_environment(engine_url, monkeypatch, variables, header):
    with proxy(engine_url, demand_authorization(header), prefix="/search/v1") as front:
        assert "BM25_HARNESS_USER" in failure(front.url)
        for name, value in (variables | {"URL": front.url + "/"}).items():
            monkeypatch.setenv(f"BM25_HARNESS_{name}", value)
        assert connect(Connection()).request("GET", "/_cluster/health")["number_of_nodes"] >= 1


@pytest.mark.parametrize("typed", [SECRET, quote(SECRET, safe="")])
def test_a_password_in_the_url_works_and_is_never_shown(main_url, typed):
    with proxy(main_url, demand_authorization(BASIC)) as front:
        connection = Connection(front.url.replace("//", f"//ann:{typed}@"))
        cluster = connect(connection)
        assert cluster.address == front.url
        assert "s3cr" not in f"{connection!r} {connection.endpoint!r} {cluster!r}"


def test_a_wrong_password_is_one_line_without_the_secret(main_url):
    with proxy(main_url, demand_authorization("Basic other")) as front:
        url = front.url.replace("//", f"//ann:{SECRET}@")
        ended = subprocess.run([sys.executable, "-m", "harness", "clean", "--url", url], capture_output=True, text=True)
    assert ended.returncode == 1
    (line,) = (ended.stdout + ended.stderr).splitlines()
    assert "rejected the credentials" in line
    assert "BM25_HARNESS_PASSWORD" in line
    assert "s3cr" not in line


def test_a_secret_that_the_server_echoes_is_blanked(main_url, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_TOKEN", "tok3n")
    with proxy(main_url, lambda request: Reply(500, request.headers["authorization"].encode())) as front:
        assert failure(front.url).endswith("Bearer ***.")


@given(st.text(st.characters(codec="utf-8"), max_size=12), st.sampled_from(["http://", "", "ftp://"]))
def test_no_password_reaches_an_address_or_an_error(password, scheme):
    try:
        shown = str(Connection(f"{scheme}ann:QQ{password}QQ@localhost:9200/x").endpoint)
        assert shown == "http://localhost:9200/x"
    except StudyError as error:
        assert "QQ" not in str(error)


def test_two_kinds_of_credentials_are_ambiguous(main_url, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_TOKEN", "a")
    monkeypatch.setenv("BM25_HARNESS_API_KEY", "b")
    assert "BM25_HARNESS_API_KEY and BM25_HARNESS_TOKEN" in failure(main_url)


def test_a_missing_privilege_is_named(main_url):
    with proxy(main_url, read_only()) as front, pytest.raises(ClusterError, match="privilege for PUT /x") as raised:
        connect(front.url).request("PUT", "/x")
    assert (raised.value.status, raised.value.kind) == (403, "security_exception")


@pytest.mark.usefixtures("either_transport")
class TestTls:
    def test_it_is_verified_by_default(self, main_url, authority, ca_file):
        with proxy(main_url, tls=server_tls(authority)) as front:
            assert "--ca-file" in failure(front.url)
            assert front.requests == []
            assert connect(Connection(front.url, ca_file=ca_file)).info.version
            assert connect(Connection(front.url, insecure=True)).info.version

    def test_a_certificate_for_another_host_is_refused(self, main_url, authority, ca_file):
        with proxy(main_url, tls=server_tls(authority, "search.invalid")) as front:
            assert "another host name" in failure(Connection(front.url, ca_file=ca_file))

    def test_the_wrong_scheme_is_named(self, main_url, authority):
        with proxy(main_url, tls=server_tls(authority)) as front:
            assert "https://" in failure(front.url.replace("https", "http"))
        assert "Begin --url with http://" in failure(main_url.replace("http", "https"))

    def test_a_client_certificate_is_presented(self, main_url, authority, ca_file, tmp_path):
        issued, cert, key = authority.issue_cert("ann"), tmp_path / "cert.pem", tmp_path / "key.pem"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        with proxy(main_url, tls=server_tls(authority, clients=True)) as front:
            assert "--client-cert" in failure(Connection(front.url, ca_file=ca_file))
            assert "--client-key" in failure(Connection(front.url, ca_file=ca_file, client_cert=cert))
            assert connect(Connection(front.url, ca_file=ca_file, client_cert=cert, client_key=key)).info.version

    def test_a_closed_port_is_named(self):
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            assert "takes no connection" in failure(f"http://127.0.0.1:{held.getsockname()[1]}")


def test_a_cloud_id_names_the_host(main_url, authority, ca_file):
    with proxy(main_url, tls=server_tls(authority)) as front:
        # The host is the deployment's id, a dot and the domain: here 127 and 0.0.1.
        encoded = base64.b64encode(f"0.0.1:{urlsplit(front.url).port}$127$kibana".encode()).decode()
        assert connect(Connection(cloud_id=f"shop:{encoded}", ca_file=ca_file)).address == front.url
    assert "cloud ID is not valid" in failure(Connection(cloud_id="shop:"))


@pytest.mark.parametrize("routing", ["plain", "two words", "a+b&c=d/é~*%20"])
def test_aws_signatures_cover_what_is_sent(main_url, monkeypatch, routing):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "also-made-up")
    with proxy(main_url) as front:
        cluster = connect(Connection(front.url, aws_region="eu-west-1"))
        params = {"routing": routing, "ignore_unavailable": True}
        cluster.request("POST", "/no-such-é,nor*/_count", params=params, body={"query": {"term": {"a": "é"}}})
    sent = front.requests[-1]
    fields = dict(part.split("=") for part in sent.headers["authorization"].split(" ", 1)[1].split(", "))
    signed = {name: sent.headers[name] for name in fields["SignedHeaders"].split(";")}
    # As the service does, decode the query that arrived and encode it afresh.
    arrived = dict(parse_qsl(urlsplit(sent.target).query))
    assert arrived["routing"] == routing
    request = AWSRequest(sent.method, front.url + sent.path, signed, sent.body, params=arrived)
    request.context["timestamp"] = signed["x-amz-date"]
    signer = SigV4Auth(Credentials("made-up", "also-made-up"), "es", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert fields["Signature"] == signer.signature(text, request)


def test_the_engines_deprecation_notices_are_not_printed():
    class Deprecating(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\nWarning: 299 OpenSearch-3.5.0 "deprecated"\r\n\r\n{}')

    with HTTPServer(("127.0.0.1", 0), Deprecating) as server, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        threading.Thread(target=server.handle_request, daemon=True).start()
        transport = OpenSearchTransport(Connection(f"http://127.0.0.1:{server.server_port}"))
        assert transport.send("GET", "/", None, "application/json", 30) == (200, "{}")
    assert "deprecated" not in [str(warning.message) for warning in caught]


@pytest.mark.parametrize("reply", [Reply(200, b"<html>Welcome</html>"), Reply(200, {"ok": 1}), Reply(404, b"")])
def test_another_kind_of_server_is_named(main_url, reply):
    with proxy(main_url, lambda request: reply) as front:
        assert "does not answer as Elasticsearch or OpenSearch" in failure(front.url)


@pytest.mark.usefixtures("quick_retries")
def test_busy_and_dropped_requests_are_retried_a_bounded_number_of_times(engine_url):
    drops = [DROP]
    rules = (busy("health", times=2), refuse("health", 503, times=1), busy("_cat"))
    with proxy(
        engine_url, *rules, lambda request: drops.pop() if drops and request.matches("health") else None
    ) as front:
        cluster = connect(front.url)
        assert cluster.request("GET", "/_cluster/health")["status"]
        assert len(front.sent("health")) == 5
        with pytest.raises(ClusterError, match="too busy"):
            cluster.request("GET", "/_cat/nodes")
        assert len(front.sent("_cat")) == client.ATTEMPTS


def test_overlap_keeps_order_and_bounds_what_runs(main_cluster):
    running, most, lock = set(), [], threading.Lock()

    def work(number):
        with lock:
            running.add(number)
            most.append(len(running))
        time.sleep(0.002 * (number % 3))
        with lock:
            running.remove(number)
        return number

    assert list(main_cluster.overlap(work, range(30))) == list(range(30))
    assert max(most) <= client.IN_FLIGHT
    numbers = iter(range(1000))
    next(main_cluster.overlap(work, numbers))
    assert next(numbers) == client.IN_FLIGHT + 1
