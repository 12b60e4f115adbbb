import contextlib
import itertools
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from by_hand import HandStarted
from harness import Kernel
from pythons import make_venv
from servers import make_certificate
from users import ORDINARY_UID, User


def choose_backend(config_home, backend):
    (folder := Path(config_home, "redoubt")).mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"backend": backend}))


def pytest_addoption(parser):
    parser.addoption(
        "--without-ipykernel",
        action="store_true",
        help="run the worker in a Python that has every package but ipykernel",
    )
    parser.addoption("--backend", help="the one for each test that names none")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A test whose policy that back end refuses by name counts as skipped, with the refusal."""
    report = (yield).get_result()
    backend = item.config.getoption("--backend")
    refusal = report.failed and re.search(
        rf"--[\w :]*: the back end {backend} [\w ]*", report.longreprtext
    )
    if backend and refusal:
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, refusal[0])


@pytest.fixture(scope="session", autouse=True)
def no_config(tmp_path_factory, request):
    """The tests are kept apart from the config file and the cache of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        if backend := request.config.getoption("--backend"):
            choose_backend(os.environ["XDG_CONFIG_HOME"], backend)
        yield


@pytest.fixture(scope="session")
def has_ipykernel(request):
    return not request.config.getoption("--without-ipykernel")


@pytest.fixture(scope="session")
def python(has_ipykernel, tmp_path_factory):
    """The worker's Python."""
    if has_ipykernel:
        return sys.executable
    return make_venv(tmp_path_factory.mktemp("venv"), lambda name: not name.startswith("ipykernel"))


@pytest.fixture
def base(tmp_path_factory):
    """A folder with a short path, since that of a Unix socket has to be."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def start(base, python, request):
    """Starts kernels for one test."""
    kernels = []
    numbers = itertools.count()
    given = ["--checkpoints=off"] if request.node.get_closest_marker("no_checkpoints") else []

    def start_kernel(*flags, python=python, ready=True, **options):
        kernels.append(Kernel(base / f"k{next(numbers)}", python, *given, *flags, **options))
        return kernels[-1].wait_for_ready() if ready else kernels[-1]

    yield start_kernel
    for kernel in kernels:
        kernel.stop()


@pytest.fixture
def library(base, request):
    """Flags for a kernel that has the test module's LIBRARY as `odd`, which nothing is known of."""
    (base / "site-packages").mkdir()
    (base / "site-packages/odd.py").write_text(request.module.LIBRARY)
    return f"--mount={base}/site-packages", f"--env=PYTHONPATH={base}/site-packages"


@pytest.fixture
def fresh(start):
    """A kernel of the test's own."""
    return start()


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, python):
    """A kernel that the tests of one file share. They leave it alive and idle."""
    with Kernel(tmp_path_factory.mktemp("shared"), python) as shared:
        yield shared


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def by_hand(base, python):
    with contextlib.ExitStack() as stack:

        def start_kernel(**options):
            started = HandStarted(base, python, **options)
            stack.callback(started.stop)
            return started

        yield start_kernel


def pytest_generate_tests(metafunc):
    """Root runs each case as both. In a guest, each scenario is one user."""
    if "user" in metafunc.fixturenames:
        kinds = ["root", "ordinary"]
        if "REDOUBT_GUEST" in os.environ:
            kinds = ["ordinary" if os.geteuid() else "root"]
        metafunc.parametrize("user", kinds, indirect=True)


@pytest.fixture
def user(request):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("only root can run this half")
    # Not pytest's own folder, which is closed to other users.
    with tempfile.TemporaryDirectory(prefix="redoubt-test-") as base:
        made = User(base, 0 if request.param == "root" else os.geteuid() or ORDINARY_UID)
        if backend := request.config.getoption("--backend"):
            choose_backend(made.env["XDG_CONFIG_HOME"], backend)
            made.flags = [f"--backend={backend}"]  # some tests have a config of their own
        yield made
        made.stop()
