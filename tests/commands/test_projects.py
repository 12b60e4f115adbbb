"""The project is what a sandbox sees, and its sessions share one view of it."""

import json
import os

import pytest

from folders import PRELUDE, beside, changes, contents, fill, guarded, listed, seen_by

NOTEBOOK = "--profile=notebook"
LOOK = "import os; print(os.path.exists('../data/a.csv'))"


@pytest.fixture
def inner(user):
    """The user works in notebooks/ of a project."""
    fill(user.folder, {"pyproject.toml": "", "data/a.csv": "1", "notebooks/n.ipynb": "{}"})
    user.project, user.folder = user.folder, user.folder / "notebooks"
    return user


@pytest.mark.parametrize(
    ("flags", "sees"),
    [
        ([NOTEBOOK], True),
        (["--profile=batch", "--files=ro"], True),
        ([NOTEBOOK, "--files=rw"], True),
        ([NOTEBOOK, "--files=none"], False),
        ([NOTEBOOK, "--project=none"], False),
        ([], False),
        (["--project=.."], True),
    ],
)
def test_the_profile_and_the_flag_decide_whether_the_project_is_seen(inner, flags, sees):
    assert inner.confined(LOOK, *flags).stdout == f"{sees}\n"


@pytest.mark.parametrize(
    ("project", "cause"),
    [("../data", "is not in"), ("absent", "cannot find"), ("/", "the whole system"), ("", "empty")],
)
def test_a_project_that_cannot_be_one_is_refused(inner, project, cause):
    done = inner.redoubt("exec", f"--project={project}", "--", "true")
    assert (done.returncode, cause in done.stderr) == (125, True), done.stderr


def test_changes_are_named_from_where_the_user_is(inner):
    code = "for name in '../data/b.csv', '../data/a.csv', 'c.py': Path(name).write_text('2')"
    assert guarded(inner, code, NOTEBOOK).held == ["../data/a.csv", "c.py"]
    assert (inner.project / "data/b.csv").read_text() == "2"
    assert listed(inner.redoubt("changes")) == ["changed ../data/a.csv", "new c.py"]
    applied = inner.redoubt("changes", "apply", "notebooks", cwd=inner.project)
    assert listed(applied) == ["applied notebooks/c.py"]


def test_the_config_gives_a_project_flags_of_its_own(inner):
    projects = {
        str(inner.folder): {"timeout": "7s"},
        f"{inner.project}/": {"timeout": "5s", "pids": 99},
        "~/other": {"pids": 77},
    }
    config = inner.base / "config/redoubt/config.json"
    fill(config.parent, {config.name: json.dumps({"projects": projects, "pids": 88})})

    def limits(*flags, **options):
        found = json.loads(inner.redoubt("policy", "--json", *flags, **options).stdout)["limits"]
        return found["timeout"], found["pids"]

    assert [limits(), limits(cwd=inner.project), limits(cwd=inner.home)] == [
        (7, 99),
        (5, 99),
        (3600, 88),
    ]
    assert limits("--pids=66") == (7, 66)
    for bad, cause in [
        ([], "must map paths"),
        ({"x": {}}, "starts with /"),
        ({"/x": {"y": 1}}, '"y" is no'),
    ]:
        config.write_text(json.dumps({"projects": bad}))
        assert cause in inner.redoubt("policy").stderr


@pytest.mark.parametrize("first", ["changes", "sandbox"])
def test_held_changes_follow_a_project_that_is_moved(inner, first):
    code = "Path('m.py').write_text('x'); Path('a.log').touch(); (Path.home() / 'model').touch()"
    guarded(inner, code, NOTEBOOK)
    inner.folder = inner.project.rename(inner.base / "moved") / "notebooks"
    if first == "changes":
        assert listed(inner.redoubt("changes", "list")) == ["new m.py"]
    code = "Path('a.log').write_text(open('m.py').read()); print(os.listdir(Path.home()))"
    result = guarded(inner, code, NOTEBOOK)
    assert (result.held, result.stdout) == (["m.py"], "['model']\n")
    assert (inner.folder / "a.log").read_text() == "x"


@pytest.fixture(params=["beside", "within"])
def pair(request, start, base):
    """Two kernels of one project. Where the state lies in that, held changes are copied in."""
    project = base / "project"
    fill(
        project, {"pyproject.toml": "", "a/own.py": "user", "b/own.py": "user", "c/own.py": "user"}
    )
    state = project / ".state" if request.param == "within" else base / "state"
    one = start(cwd=project / "a", env={"XDG_STATE_HOME": str(state)})
    one.state = state / "redoubt"
    kernels = one, beside(start, one, folder="../b")
    for kernel in kernels:
        kernel.ok(PRELUDE)
    return kernels


def test_the_next_cell_of_each_kernel_sees_what_another_holds(pair):
    one, two = pair
    # The overlay does not look at a folder anew while it is in use.
    two.ok("os.chdir('../c')")
    for folder in "abc":
        for writer, reader in (pair, pair[::-1]):
            look = f"print(contents('../{folder}'))"
            for code in [
                "Path('{0}/model.pkl').write_text('1'); Path('{0}/own.py').write_text('1')",
                "Path('{0}/model.pkl').write_text('22'); os.remove('{0}/own.py')",
                "os.remove('{0}/model.pkl'); os.makedirs('{0}/x/y'); Path('{0}/own.py').touch()",
                "shutil.rmtree('{0}/x')",
            ]:
                writer.ok(code.format(f"../{folder}"))
                assert reader.ok(look).stdout == writer.ok(look).stdout, code
    assert listed(changes(one, "discard", "../c")) == ["discarded ../c/own.py"]
    assert seen_by(two) == {"own.py": "user"}
    assert listed(changes(one, "list")) == ["changed own.py", "changed ../b/own.py"]


def test_cells_that_run_side_by_side_can_write_to_one_new_folder(pair):
    cell = "os.path.exists('../out'); input(); os.makedirs('../out', exist_ok=True)\n"
    requests = []
    for number, kernel in enumerate(pair):
        writing = f"for end in 'csv', 'pkl': Path(f'../out/{number}.{{end}}').touch()"
        requests.append(kernel.submit(cell + writing, allow_stdin=True))
        kernel.prompt()
    for kernel, request in zip(pair, requests, strict=True):
        kernel.client.input("")
        assert kernel.collect(request).status == "ok"
    for kernel in pair:
        assert (
            kernel.value("sorted(os.listdir('../out'))") == "['0.csv', '0.pkl', '1.csv', '1.pkl']"
        )
    assert sorted(os.listdir(pair[0].folder / "../out")) == ["0.csv", "1.csv"]


def test_the_later_of_two_writes_to_a_published_file_is_a_conflict(fresh, start):
    one, two = fresh, beside(start, fresh)
    add = "with open('both.log', 'a') as file: file.write('{}')\n"
    for kernel, text in [(one, "a"), (two, "b"), (one, "c"), (two, "d")]:
        assert kernel.ok(add.format(text)).details["held"] == []
    slow = one.submit(add.format("e") + "input()", allow_stdin=True)
    one.prompt()
    two.ok(add.format("f"))
    one.client.input("")
    assert one.collect(slow).details["held"] == ["both.log"]
    assert contents(one.folder) == {"both.log": "abcdf"}
    assert "conflict" in listed(changes(one, "list"))[0]


@pytest.mark.parametrize("flags", [["--session=mine"], ["--profile=agent", "--files=guarded"]])
def test_a_named_session_and_an_agent_have_views_of_their_own(fresh, start, flags):
    other = beside(start, fresh, *flags)
    fresh.ok("open('one.py', 'w').close(); open('a.csv', 'w').close()")
    other.ok("open('other.py', 'w').close()")
    assert [set(seen_by(each)) for each in (fresh, other)] == [
        {"one.py", "a.csv"},
        {"other.py", "a.csv"},
    ]


def test_a_file_that_is_applied_during_the_cell_that_writes_it_again_is_no_conflict(fresh):
    fresh.ok("open('model.pt', 'w').write('1')")
    request = fresh.submit("open('model.pt', 'w').write('2'); input()", allow_stdin=True)
    fresh.prompt()
    listed(changes(fresh, "apply"))
    fresh.client.input("")
    fresh.collect(request)
    listed(changes(fresh, "apply"))
    assert contents(fresh.folder) == {"model.pt": "2"}


def test_a_very_large_file_is_held_without_a_copy_and_can_be_discarded(fresh):
    fresh.ok("f = open('model.pt', 'wb'); f.write(b'1'); f.truncate(300 << 20); f.close()")
    (held,) = fresh.state.glob("folders/*/held/*/upper/model.pt")
    assert held.stat().st_nlink == 2
    assert fresh.ok("with open('model.pt', 'r+b') as f: f.write(b'2')").details["held"] == [
        "model.pt"
    ]
    assert "no longer kept: model.pt" in fresh.ok("%redoubt undo").stderr
    listed(changes(fresh, "discard"))
    assert seen_by(fresh) == {}
