"""`set` and `get`. Frames need pyarrow and polars, so tests/stack has those."""

import numpy as np
import pytest
from api_sessions import value

import redoubt
from harness import SEGFAULT

VALUES = {
    "small": {"a": [1, None, 2.5, "'\"\\\n\ud800é"], "in": b"\0\xff", "inf": float("inf")},
    "text": "x" * 100_000,
    "data": bytes(range(256)) * 4096,
    "nothing": None,
    "array": np.arange(200_000).reshape(2, -1).T[::2],
    "records": np.array([(1, "a")], dtype="i2,U3"),
}


def plain(found):
    return (found.dtype, found.tolist()) if isinstance(found, np.ndarray) else found


def check(session):
    for name, sent in VALUES.items():
        found = session.get(name)
        assert (type(found), plain(found)) == (type(sent), plain(sent))


@pytest.mark.parametrize("checkpoints", ["auto", "off"])
def test_values_come_back_as_they_went_in_whatever_happens(policy, checkpoints, base):
    with redoubt.Session(checkpoints=checkpoints, **policy) as session:
        for name, sent in VALUES.items():
            session.set(name, sent)
        assert value(session, "array.flags.writeable, len(data)") == "(True, 1048576)"
        check(session)
        session.run(f"array[:] = 0; small.clear(); {SEGFAULT}")
        check(session)
        session.pause()
        check(session)
        with session.fork()[0] as fork:
            fork.set("theirs", np.ones(99_999))
            session.adopt(fork)
        assert session.get("theirs").sum() == 99_999
        assert len(list(base.glob("state/**/saved/value-*"))) == 5


@pytest.mark.parametrize("save", ["off", "1M"])
def test_one_that_there_is_no_room_for_is_lost_only_with_its_checkpoint(policy, save, base):
    with redoubt.Session(save=save, **policy) as session:
        for name in "abc":
            session.set(name, name.encode() * 700_000)
        session.run(SEGFAULT)
        assert session.get("a") == b"a" * 700_000
        assert len(list(base.glob("state/**/saved/value-*"))) == (save != "off")
        session.pause()
        with pytest.raises(redoubt.RedoubtError, match="StateLost"):
            session.get("a")


def test_the_limit_on_files_is_none_on_values(policy):
    with redoubt.Session(file_size="1M", **policy) as session:
        session.set("data", b"x" * 3_000_000)
        assert session.get("data") == b"x" * 3_000_000


def test_a_set_counts_as_a_cell_and_a_get_does_not(policy):
    with redoubt.Session(**policy) as session:
        session.set("n", 1)
        session.set("n", (np.int8(2), "b"))
        assert (session.get("n"), session.run("0").execution) == ([2, "b"], 3)
        session.undo()
        assert session.get("n") == 1


def test_what_cannot_pass_says_why(policy):
    with redoubt.Session(checkpoints="off", **policy) as session:
        for sent in ({1}, {1: 2}, np.array([None]), np.ma.array([1])):
            with pytest.raises(TypeError):
                session.set("x", sent)
        with pytest.raises(ValueError, match="name of a variable"):
            session.set("x = 1; y", 1)
        value(session, "import os; lost = (n for n in os.urandom(1)); ring = []; ring.append(ring)")
        for name, kind in [("x", NameError), ("lost", TypeError), ("ring", ValueError)]:
            with pytest.raises(kind):
                session.get(name)
        session.run(SEGFAULT)
        with pytest.raises(redoubt.RedoubtError, match="StateLost"):
            session.get("lost")


@pytest.mark.parametrize("forgery", ["pickle", "link"])
def test_the_host_neither_unpickles_nor_follows_a_link(policy, base, forgery):
    (base / "secret").write_bytes(b"the user's" * 9999)
    code = f"""
import numpy, os, sys
class Bomb:
    def __reduce__(self): return os.mkdir, ({str(base / "ran")!r},)
def forge(request, tracker):
    path = '/run/redoubt/saved/' + request['file']
    if {forgery!r} == 'link':
        os.remove(path)
        os.symlink({str(base / "secret")!r}, path)
        return {{'form': 'bytes'}}
    with open(path, 'wb') as file: numpy.save(file, numpy.array([Bomb()]))
    return {{'form': 'numpy'}}
sys.modules['redoubt_worker.api.values']._get = forge
"""
    with redoubt.Session(**policy) as session:
        value(session, code)
        if forgery == "link":
            assert session.get("forge") == b""
        else:
            with pytest.raises(redoubt.RedoubtError, match="allow_pickle"):
                session.get("forge")
    assert not (base / "ran").exists()


@pytest.mark.parametrize("start", ["{}", "{'__name__': '__main__'}"])
def test_a_dict_that_exec_fills_is_restored_with_its_functions(policy, start):
    with redoubt.Session(**policy) as session:
        value(session, f"names = {start}; exec('n = 1', names)")
        value(session, "exec('n += 1\\ndef f(): return n', names)")
        session.pause()
        assert value(session, "names['n'] += 1; names['f']()") == "3"
