"""--allow-host and the proxy. Every server is the test's own, and no name is looked up outside."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import PATIENCE, REDOUBT, Kernel, await_end, children, redoubt, status_of
from servers import LARGE, serving
from users import ORDINARY_UID, User

DIGEST = hashlib.sha256(LARGE).hexdigest()
IMPORTS = """
import hashlib, http.client, os, requests, socket, urllib.request
def digest(data): return hashlib.sha256(data).hexdigest()
def fetch(*arguments): return urllib.request.urlopen(*arguments).read()
def dial(): return socket.create_connection(os.environ["http_proxy"][7:].split(":"))
"""
OWN_SERVER = """
import http.server, threading, urllib.request
class Own(http.server.BaseHTTPRequestHandler):
    def do_GET(self): self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nown")
own = http.server.HTTPServer(("", 0), Own)
threading.Thread(target=own.serve_forever, daemon=True).start()
for name in "localhost", "127.0.0.1", "0.0.0.0", __import__("socket").gethostname():
    print(urllib.request.urlopen(f"http://{name}:{own.server_port}").read().decode())
"""


@pytest.fixture(scope="module")
def web():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def secure(certificate):
    with serving(certificate) as server:
        yield server


@pytest.fixture(params=["web", "secure"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["http", "https"])
def forbidden(request, certificate):
    with serving(certificate if request.param == "https" else None) as server:
        yield server
    assert not server.seen


@pytest.fixture(scope="module")
def flags(web, secure, certificate):
    trust = [f"--env={name}=/trusted.pem" for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
    return [web.flag, secure.flag, f"--mount={certificate[0]}:/trusted.pem", *trust]


@pytest.fixture(scope="module")
def online(tmp_path_factory, python, flags):
    with Kernel(tmp_path_factory.mktemp("online"), python, *flags) as shared:
        shared.ok(IMPORTS)
        yield shared


@pytest.fixture
def run(base, python):
    def run_once(code, *flags):
        env = os.environ | {"XDG_STATE_HOME": str(base / "state")}
        return redoubt("exec", f"--python={python}", *flags, "-c", code, cwd=base / "once", env=env)

    (base / "once").mkdir()
    return run_once


@pytest.mark.parametrize("path", ["large", "chunked", "unmeasured"])
def test_large_responses_arrive_whole(online, server, path):
    online.ok(f"url = '{server.url}/{path}'")
    assert online.value("digest(fetch(url))") == repr(DIGEST)
    assert online.value("digest(requests.get(url).content)") == repr(DIGEST)


def test_request_bodies_arrive_whole(online, server):
    online.ok(f"url = '{server.url}/digest'; body = bytes(range(251)) * 40_000")
    assert online.value("fetch(url, body).decode()") == repr(DIGEST)
    assert online.value("requests.post(url, body).text") == repr(DIGEST)
    assert online.value("fetch(url, iter([body[:9], body[9:]])).decode()") == repr(DIGEST)


def test_the_server_gets_the_path_and_headers_but_nothing_meant_for_the_proxy(online, web):
    headers = {"Authorization": "Bearer x", "Proxy-Authorization": "y", "Host": "other.invalid"}
    online.ok(f"requests.get('{web.url}/say/a%20b?c=d', headers={headers})")
    seen = web.seen[-1]
    assert seen.path == "/say/a%20b?c=d"
    assert [seen.headers.get_all(name) for name in headers] == [["Bearer x"], None, [web.host]]


def test_a_session_keeps_its_tunnel(online, secure):
    online.ok(f"with requests.Session() as s: [s.get('{secure.url}/say/a') for _ in range(3)]")
    assert secure.seen[-1] is secure.seen[-3]


def test_each_plain_request_of_a_session_is_checked(online, web, forbidden):
    online.ok(f"s = requests.Session(); s.get('{web.url}/say/a')")
    assert online.value(f"s.get('http://{forbidden.host}/say/a').status_code") == "403"
    assert online.value(f"{{s.post('{web.url}/say/b').text for _ in range(50)}}") == "{'b'}"


def test_the_response_after_100_continue_ends_the_connection(online, web):
    head = f"POST {web.url}/digest HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
    online.ok(f"c = dial(); c.sendall({head.encode()}); lines = c.makefile('rb')")
    assert online.value("next(lines).split()[1], next(lines)") == r"(b'100', b'\r\n')"
    online.ok("c.sendall(b'a'); r = http.client.HTTPResponse(c); r.begin()")
    assert online.value("r.status, r.will_close") == "(200, True)"


def test_an_upgrade_is_passed_on(online, web):
    head = f"GET {web.url}/upgrade HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    online.ok(f"line = dial(); line.sendall({head!r}.encode() + b'ping\\n')")
    expected = b"HTTP/1.1 101 Upgrade websocket\r\nConnection: Upgrade\r\n\r\nping\n"
    assert online.value("line.makefile('rb').read()") == repr(expected)


@pytest.mark.namespaces
def test_the_proxy_starts_again_after_its_death(start, web):
    kernel = start(web.flag)
    kernel.ok(IMPORTS)
    for index in (-1, -2):
        (launcher,) = children(kernel.process.pid)
        pids = [pid for pid in children(launcher) if len(status_of(pid)["NSpid"]) == 1]
        assert len(pids) == 2
        os.kill(pids[index], signal.SIGKILL)
        await_end(pids)
        assert kernel.value(f"fetch('{web.url}/say/again')") == "b'again'"


def test_a_response_that_breaks_off_is_an_error(online, web):
    assert online.run(f"fetch('{web.url}/broken')").ename in ("ConnectionResetError", "URLError")


def test_an_answer_in_the_middle_of_an_upload_arrives(online, web):
    assert online.value(f"requests.post('{web.url}/unwanted', bytes(50 << 20)).text") == repr(
        "too large"
    )


def test_more_requests_than_the_proxy_has_places_all_pass(online, web):
    result = online.ok(f"""
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(20) as pool:
    answers = pool.map(fetch, [f"{web.url}/say/{{n}}" for n in range(300)])
print([int(answer) for answer in answers] == list(range(300)))""")
    assert result.text == "True\n"


@pytest.mark.parametrize("call", ["fetch(url)", "requests.get(url).raise_for_status()"])
@pytest.mark.parametrize("redirected", [False, True])
def test_a_refusal_names_the_host_and_the_flag(online, web, forbidden, call, redirected):
    url = f"{web.url}/redirect/{forbidden.url}" if redirected else forbidden.url
    result = online.run(f"url = '{url}'\n{call}")
    assert f"--allow-host {forbidden.host}" in result.evalue
    assert f"--allow-host {forbidden.host}" in result.stderr
    assert not online.ok("pass").stderr


def test_a_redirect_to_an_allowed_host_is_followed(online, web, secure):
    assert online.value(f"requests.get('{web.url}/redirect/{secure.url}/say/a').text") == "'a'"


def test_a_request_that_is_not_http_gets_the_reason(online):
    result = online.ok("c = dial(); c.sendall(b'EHLO a\\r\\n'); print(c.makefile().read())")
    assert result.stdout.startswith("HTTP/1.1 400 Redoubt: this is no HTTP/1 request")


def test_code_that_knows_no_proxy_reaches_only_what_is_allowed(online, web):
    online.ok(f"c = socket.create_connection(('127.0.0.1', {web.server_port}))")
    answer = online.value("c.sendall(b'GET /say/a HTTP/1.0\\r\\n\\r\\n'); c.makefile().read()")
    assert answer.endswith("\\na'")
    result = online.run("socket.create_connection(('db.invalid', 5432))")
    assert result.ename == "gaierror"
    assert "--allow-host db.invalid" in result.stderr


def test_with_the_network_off_the_notice_names_the_host_and_the_flag(kernel, run):
    code = "import urllib.request; urllib.request.urlopen('https://data.invalid/a.csv')"
    result = kernel.run(code)
    assert result.ename == "URLError"
    assert "--allow-host data.invalid" in result.stderr
    assert "--allow-host data.invalid" in run(code).stderr


def test_an_allowed_host_that_is_down_is_not_called_refused(run):
    with serving() as gone:
        pass
    done = run(f"import urllib.request; urllib.request.urlopen('{gone.url}')", gone.flag)
    assert "502: Redoubt: cannot reach 127.0.0.1: Connection refused" in done.stderr
    assert "--allow-host" not in done.stderr


@pytest.mark.parametrize("allowed", [None, "a.invalid", "localhost:{}", "127.0.0.1:{}"])
def test_a_server_of_the_cell_stays_reachable(run, web, allowed):
    flags = [f"--allow-host={allowed.format(web.server_port)}"] if allowed else []
    done = run(OWN_SERVER, *flags)
    assert done.stdout == "own\n" * 4
    assert [line for line in done.stderr.splitlines() if "without a cgroup" not in line] == []


@pytest.mark.namespaces
def test_an_ordinary_user_reaches_both_loopbacks(web):
    code = OWN_SERVER + f"print(urllib.request.urlopen('{web.url}/say/host').read().decode())"
    with tempfile.TemporaryDirectory() as folder:
        user = User(folder, os.geteuid() or ORDINARY_UID)
        assert user.confined(code, web.flag).stdout == "own\n" * 4 + "host\n"


def test_a_replay_repeats_no_request_and_makes_up_no_answer(start, flags, web, secure):
    kernel = start(*flags, "--save=off", "--checkpoints=off")
    kernel.ok("import requests")
    kernel.ok(f"plain = requests.post('{web.url}/say/a').text")
    kernel.ok(f"tunnelled = requests.post('{secure.url}/say/a').text")
    # Clients retry after a broken connection, but not after a status that forbids.
    kernel.ok(f"with requests.get('{web.url}/say/a', stream=True) as r: status = r.status_code")
    kernel.ok(OWN_SERVER + "local = requests.get(f'http://localhost:{own.server_port}').text")
    before = len(web.seen), len(secure.seen)
    kernel.crash()
    result = kernel.run("dir(); local")
    assert result.value == "'own'"
    assert {"plain", "status", "tunnelled"} <= set(result.details["lost"])
    assert "used the network" in kernel.run("status").evalue
    assert (len(web.seen), len(secure.seen)) == before
    assert "--allow-host" not in result.stderr
    assert kernel.value(f"requests.get('{web.url}/say/b').text") == "'b'"


# It runs in namespaces of its own, in which every address and the name server are its own too.
WORLD = """
import http.server, json, socket, socketserver, subprocess, sys, threading
for command in [
    "ip link set lo up",
    "ip address add 198.51.100.7/32 dev lo",
    "ip address add 10.1.2.3/32 dev lo",
    *(f"mount --bind {name} /etc/{name}" for name in ("hosts", "resolv.conf", "nsswitch.conf")),
]:
    subprocess.run(command.split(), check=True)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + self.request.getsockname()[0].encode())

def deny_names():
    while True:
        query, sender = names.recvfrom(512)
        asked.add(query[13 : 13 + query[12]].decode())
        names.sendto(query[:2] + b"\\x81\\x83" + query[4:], sender)

asked, names = set(), socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.1", 53))
threading.Thread(target=deny_names, daemon=True).start()
for port in 80, 81:
    server = socketserver.TCPServer(("", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True)
print(json.dumps([done.stdout.splitlines(), sorted(asked)]))
"""
VISITOR = """
import sys, urllib.request
for host in sys.argv[1:]:
    try:
        print(urllib.request.urlopen("http://" + host).read().decode())
    except urllib.error.HTTPError as error:
        print(error.reason)
"""


@pytest.mark.namespaces
def test_names_are_matched_before_they_are_resolved_and_addresses_after(base):
    def refused(host):
        return f"Redoubt: {host} is not allowed; add --allow-host {host}"

    def private(name, address):
        return f"Redoubt: {name} leads to an address that is not public; add --allow-host {address}"

    expected = {
        "a.site.test": "198.51.100.7",
        "B.a.Site.test.:81": "198.51.100.7",
        "site.test": refused("site.test:80"),
        "offsite.test": refused("offsite.test:80"),
        "one.test:81": "198.51.100.7",
        "one.test": refused("one.test:80"),
        "198.51.100.7": refused("198.51.100.7:80"),
        "inner.site.test": private("inner.site.test", "10.1.2.3:80"),
        "inner.site.test:81": "10.1.2.3",
        "home.site.test": private("home.site.test", "127.0.0.1:80"),
        "secret.elsewhere.test": refused("secret.elsewhere.test:80"),
        "missing.site.test": "Redoubt: cannot reach missing.site.test: Name or service not known",
    }
    (base / "hosts").write_text(
        "198.51.100.7 a.site.test b.a.site.test site.test offsite.test one.test\n"
        "10.1.2.3 inner.site.test\n127.0.0.1 localhost home.site.test\n"
    )
    (base / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (base / "nsswitch.conf").write_text("passwd: files\nhosts: files dns\n")
    for name in ("hosts", "resolv.conf", "nsswitch.conf"):
        Path(base, name).chmod(0o644)
    (base / "work").mkdir()
    # Root keeps its own ids. Anyone else is root for the set-up, and is themselves again after it.
    outer, inner = [], []
    if os.geteuid():
        outer = ["--map-root-user"]
        inner = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
    allowed = [f"--allow-host={host}" for host in ("*.site.test", "one.test:81", "10.1.2.3:81")]
    command = ["unshare", "--net", "--mount", *outer, sys.executable, "-c", WORLD, *inner]
    command += ["env", "-C", "work", REDOUBT, "exec", *allowed, "-c", VISITOR, *expected]
    env = os.environ | {"XDG_STATE_HOME": str(base / "state")}
    env["PATH"] += ":/usr/sbin:/sbin"
    done = subprocess.run(
        command, cwd=base, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    answers, asked = json.loads(done.stdout)
    assert dict(zip(expected, answers, strict=True)) == expected
    assert asked == ["missing"]
