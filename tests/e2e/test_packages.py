"""pip in a sandbox, with an index of the test's own."""

import io
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import Kernel, redoubt
from servers import serving

PIP_SCRIPT = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"
BACKEND = """
import shutil
def build_wheel(folder, *_):
    shutil.copy("built-1-py3-none-any.whl", folder)
    return "built-1-py3-none-any.whl"
"""


def wheel(name, version, code="", requires=()):
    """It has one module, and a console script that prints the version."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version}\ndef main(): print('{name}', VERSION)\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {other}\n" for other in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def source_package():
    """pip has to fetch `builder` to make a wheel of it."""
    project = b'[build-system]\nrequires = ["builder"]\nbuild-backend = "builder"\n'
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, content in [("pyproject.toml", project), wheel("built", 1)]:
            entry = tarfile.TarInfo(f"built-1/{path}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return "built-1.tar.gz", data.getvalue()


@pytest.fixture(scope="module")
def index(certificate):
    files = [wheel(name, 1) for name in ("alpha", "beta", "delta")]
    files += [wheel("beta", 2), wheel("tqdm", 999), wheel("top", 1, requires=["alpha", "ipython"])]
    files += [wheel("builder", 1, BACKEND), source_package()]
    with serving(certificate) as server:
        for name, content in files:
            page = f"/simple/{name.partition('-')[0]}/"
            link = f'<a href="/files/{name}">{name}</a>'.encode()
            server.pages[page] = server.pages.get(page, b"<!DOCTYPE html>") + link
            server.pages[f"/files/{name}"] = content
        yield server


@pytest.fixture(scope="module")
def flags(index, certificate, python):
    pip = Path(python).with_name("pip")
    if not pip.exists() and pip.parents[1].joinpath("pyvenv.cfg").exists():
        pip.write_text(f"#!{python}\n{PIP_SCRIPT}")  # the tests' venv is made without it
        pip.chmod(0o755)
    settings = [f"--env=PIP_INDEX_URL={index.url}/simple", "--env=PIP_CERT=/trusted.pem"]
    return [index.flag, f"--mount={certificate[0]}:/trusted.pem", *settings]


@pytest.fixture(scope="module")
def shared(tmp_path_factory, python, flags):
    with Kernel(tmp_path_factory.mktemp("pip"), python, *flags) as kernel:
        yield kernel


def pip(kernel, line):
    result = kernel.ok(line)
    assert "Successfully" in result.text and "WARNING" not in result.text, result.text
    return result


def run_beside(kernel, python, *arguments, folder=None):
    env = os.environ | {"XDG_STATE_HOME": str(kernel.state.parent)}
    return redoubt("exec", f"--python={python}", *arguments, cwd=folder or kernel.folder, env=env)


@pytest.mark.slow
def test_a_package_lasts_in_its_folder_and_nowhere_else(start, flags, python, index, base):
    kernel = start(*flags)
    assert kernel.run("import top").ename == "ModuleNotFoundError"
    result = pip(kernel, "%pip install top")
    assert "Requirement already satisfied: ipython" in result.text
    assert not result.details["held"] and not list(kernel.folder.iterdir())
    assert kernel.value("import top, alpha; top.VERSION") == "1"
    assert kernel.ok("!top").stdout.strip() == "top 1"
    assert list(kernel.state.glob("folders/*/kept/packages/**/top.py"))

    requests = len(index.seen)
    kernel.crash()
    result = kernel.run("top.VERSION")
    assert (result.value, result.details["lost"], result.details["changed"]) == ("1", [], [])
    assert "Successfully" not in result.text and len(index.seen) == requests

    kernel.manager.restart_kernel()
    assert kernel.wait_for_ready().value("import top; top.VERSION") == "1"

    assert run_beside(kernel, python, "-c", "import top; top.main()").stdout == "top 1\n"
    assert run_beside(kernel, python, "--", "top").stdout == "top 1\n"
    (other := base / "other").mkdir()
    missing = "No module named 'top'"
    assert missing in run_beside(kernel, python, "-c", "import top", folder=other).stderr
    on_host = subprocess.run([python, "-c", "import top"], capture_output=True, text=True)
    assert missing in on_host.stderr


def test_the_pip_command_installs_and_upgrades_in_the_layer_even_with_user(shared):
    pip(shared, "!pip install --user beta==1")
    assert shared.ok("!beta").stdout.strip() == "beta 1"
    assert "Successfully uninstalled beta-1" in pip(shared, "!pip install -U beta").text
    assert shared.value("import beta; beta.VERSION") == "2"


def test_an_upgrade_covers_the_environments_package_until_it_is_uninstalled(shared, python):
    version = f"!{python} -c \"import tqdm; print(getattr(tqdm, 'VERSION', 'original'))\""
    assert "Successfully installed tqdm-999" in shared.ok("%pip install -U tqdm").text
    assert shared.ok(version).stdout.strip() == "999"
    pip(shared, "%pip uninstall -y tqdm")
    assert shared.ok(version).stdout.strip() == "original"
    assert not shared.value("import shutil; str(shutil.which('tqdm'))").startswith("'/var/lib/")


def test_a_source_package_is_built_with_the_tools_that_it_asks_for(shared):
    pip(shared, "%pip install built")
    assert shared.value("import built; built.VERSION") == "1"
    assert shared.run("import builder").ename == "ModuleNotFoundError"


def test_an_editable_install_of_a_setup_py_is_seen_by_the_next_python(shared, python):
    (project := shared.folder / "project").mkdir()
    (project / "setup.py").write_text("import setuptools\nsetuptools.setup(name='mine')\n")
    (project / "mine.py").write_text("print('mine')\n")
    assert "Successfully" in shared.ok("%pip install --no-build-isolation -e project").text
    assert shared.ok(f"!{python} -c 'import mine'").stdout.strip() == "mine"


def test_a_venv_that_a_cell_makes_keeps_its_packages(shared, python):
    shared.ok(f"!{python} -m venv --without-pip --system-site-packages /tmp/own")
    pip(shared, "!/tmp/own/bin/python -m pip install delta")
    assert shared.ok("!/tmp/own/bin/delta").stdout.strip() == "delta 1"
    assert shared.run("import delta").ename == "ModuleNotFoundError"


def test_a_single_run_uses_what_it_installs_and_leaves_none_of_it(shared, python, flags):
    done = run_beside(shared, python, *flags, "--", "sh", "-c", "pip install -q alpha && alpha")
    assert (done.stdout, done.stderr) == ("alpha 1\n", "")
    assert not list(shared.state.glob("**/alpha*"))


def test_pip_is_told_at_once_that_the_network_is_off(shared, python):
    done = run_beside(shared, python, "--", "pip", "install", "-i", "https://index.invalid", "a")
    assert "--allow-host index.invalid" in done.stderr
    assert done.returncode == 1 and "Retrying" not in done.stderr


@pytest.mark.parametrize(
    "arguments, is_pip",
    [("-m pip", True), ("-umpip", True), ("-m pipe -m pip", False), ("pipe.py -m pip", False)],
)
def test_only_pip_takes_the_layer_for_its_prefix(shared, python, arguments, is_pip):
    script = "echo 'import sys; print(sys.prefix)' | tee pip.py >pipe.py && " + f"$0 {arguments}"
    done = run_beside(shared, python, "--", "sh", "-ec", script, python)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("/var/lib/redoubt/") == is_pip
