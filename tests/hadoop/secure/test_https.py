"""The web port of a site that is `HTTPS_ONLY`, its proxy, and what it keeps to itself."""

import base64
import json
import threading
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from support import logs
from support.managers import Heddle
from support.rest import Rest
from support.secure.directory import READER_PASSWORD
from support.secure.keystores import KEY_PASSWORDS, STORE_PASSWORD, TRUST_PASSWORD
from support.secure.site import SIGNATURE_SECRET
from support.secure.tokens import Token

PASSWORDS = [
    READER_PASSWORD,
    STORE_PASSWORD,
    TRUST_PASSWORD,
    KEY_PASSWORDS["jks"],
    SIGNATURE_SECRET,
]


class Echo(BaseHTTPRequestHandler):
    """An AM's page, which shows the request that it got."""

    def do_GET(self):
        body = json.dumps({"path": self.path, "headers": self.headers.items()}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def master(site):
    """Ann's running application, its AM's token, and the secret for that AM's clients."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell = site.start_shell()
        shell.await_start()
        token = Token.parse(site.call("ann", "masterTokenIn", shell.directory / "tokens"))
        secret = site.call(token, "registerMaster", f"http://localhost:{server.server_port}/")
        site.await_state(shell.app, "RUNNING")
        yield shell.app, token, base64.b64decode(secret)
        server.shutdown()


def cookie_of(page):
    return page.headers["Set-Cookie"].split(";")[0]


def test_every_replica_serves_only_https_from_the_jks_keystore(site):
    for replica in site.manager.IDS:
        assert site.served_certificate(replica) == site.certificate.der
        page = site.visit("ann", "info", via=replica)
        assert (page.status, "Secure" in page.headers["Set-Cookie"].split("; ")) == (200, True)
        plain = Rest(site.web(replica).address)
        with pytest.raises((HTTPException, ConnectionError)):
            plain.send("GET", "/ws/v1/cluster/info", headers={"Cookie": cookie_of(page)})


def test_the_proxy_tells_a_master_the_visitors_name_and_no_more(site, master):
    app, *_ = master
    assert site.call("ann", "report", app)["trackingUrl"].startswith("https://localhost:")
    for replica in site.manager.IDS:
        token = site.token()
        for credentials in [
            site.negotiate("ann"),
            {"Cookie": cookie_of(site.visit("ann", "info"))},
            token.header,
            {"Hadoop-YARN-Auth-Delegation-Token": str(token)},
        ]:
            page = site.visit(credentials, f"/proxy/{app}/page?a=1", via=replica)
            seen = json.loads(page.text)
            assert seen["path"] == "/page?a=1"
            cookies = [value for name, value in seen["headers"] if name.lower() == "cookie"]
            assert cookies == ["proxy-user=ann"]
            [secret] = credentials.values()
            assert secret[-25:-1] not in page.text


@pytest.mark.fails_on_stock("it passes on and logs the whole query")
def test_a_token_in_a_url_reaches_neither_the_master_nor_the_log(site, master):
    token = site.token()
    page = site.visit({}, f"/proxy/{master[0]}/page?delegation={token}&a=1")
    assert json.loads(page.text)["path"] == "/page?a=1"
    assert str(token) not in logs.read(site.cluster.root / f"{site.manager.IDS[-1]}.log")


def test_a_visitor_cannot_choose_the_name_that_the_master_is_told(site, master):
    headers = {**site.negotiate("keeper"), "Cookie": "proxy-user=ann"}
    seen = json.loads(site.visit(headers, f"/proxy/{master[0]}/page?user.name=ann").text)
    assert [value for _, value in seen["headers"] if "proxy-user" in value] == ["proxy-user=keeper"]


@pytest.mark.fails_on_stock("only its stand-alone proxy warns")
def test_a_browser_is_warned_before_it_opens_another_users_page(site, master):
    def browse(user, query="", cookies=""):
        headers = {**site.negotiate(user), "Upgrade-Insecure-Requests": "1", "Cookie": cookies}
        return pages.send("GET", f"/proxy/{master[0]}/page{query}", None, headers)

    pages = site.web()
    if onward := browse("ann").headers["Location"]:
        pages = Rest(urlsplit(onward).netloc, tls=pages.tls)
    assert "proxy-user=ann" in browse("ann").text
    # A link cannot approve on the visitor's behalf.
    warning = browse("keeper", "?proxyapproved=true")
    assert "proxy-user" not in warning.text
    cookies = "; ".join(it.split(";")[0] for it in warning.headers.get_all("Set-Cookie"))
    assert "proxy-user=keeper" in browse("keeper", "?proxyapproved=true", cookies).text


def spellings(secret):
    """The ways in which Java or Rust would print these bytes."""
    encodings = [base64.b64encode(secret), base64.urlsafe_b64encode(secret)]
    in_base64 = [it.decode().rstrip("=") for it in encodings]
    return [*in_base64, secret.hex(), secret.hex(" "), str(list(secret))[1:-1]]


def test_no_log_or_page_shows_a_secret(site, master):
    app, master_token, client_secret = master
    tokens = [site.token(), site.hdfs_token(), site.hdfs_token("bob")]
    good, failed = site.start_shell(tokens=tokens[:2]), site.start_shell(tokens=tokens[2:])
    good.await_start()
    site.await_state(failed.app, "FAILED")
    authenticator = site.negotiate("admin")
    cookie = cookie_of(site.visit(authenticator, "info"))
    # Refusals are the likeliest to quote what they refuse.
    forged = tokens[0].with_wrong_password()
    refusals = [site.visit(it, "info") for it in [authenticator, forged.header]]
    assert [page.status for page in refusals] == [403, 403]

    texts = {"refusals": "".join(page.text for page in refusals)}
    for replica in site.manager.IDS:
        texts[f"{replica}.log"] = logs.read(site.cluster.root / f"{replica}.log")
        apps = [f"/cluster/app/{it}" for it in [app, good.app, failed.app]]
        for path in ["/conf", "/jmx", "apps", f"apps/{app}/appattempts", *apps]:
            page = site.visit({"Cookie": cookie}, path, via=replica)
            assert page.status == 200, path
            texts[f"{replica} {path}"] = page.text
    if isinstance(site.manager, Heddle):
        scenario = site.cluster.scratch("saved") / "scenario.json"
        site.manager.command("scenario", "save", scenario)
        texts["scenario"] = scenario.read_text()
        for words in [("config", "show"), ("audit",), ("app", "show", good.app)]:
            texts[words] = str(site.manager.command(*words))
    tokens += [master_token, forged]
    raw = [client_secret, *(token.password for token in tokens)]
    secrets = [*PASSWORDS, *map(str, tokens), *(it for secret in raw for it in spellings(secret))]
    secrets += [authenticator["Authorization"][-40:], cookie[-40:-2]]
    assert [(place, it) for place, text in texts.items() for it in secrets if it in text] == []


def test_conf_hides_a_password_that_is_in_the_files(compared):
    page = compared.visit("admin", "/conf")
    assert "provider.staff.ldap.bind.password" in page.text
    assert READER_PASSWORD not in page.text
