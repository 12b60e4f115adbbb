"""Frames into and out of a session."""

import datetime
import sys

import pandas as pd
import polars as pl
import polars.testing
import pytest

import redoubt
from harness import REDOUBT, SEGFAULT


@pytest.fixture
def session(base, monkeypatch):
    monkeypatch.setenv("REDOUBT", REDOUBT)
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
    (base / "work").mkdir()
    with redoubt.Session(folder=base / "work", python=sys.executable) as started:
        yield started


def test_frames_and_series_keep_their_types(session):
    columns = {"n": [1, None], "text": ["é", None], "day": [datetime.datetime(2020, 1, 2), None]}
    table = pd.DataFrame(columns, index=pd.Index(["a", "b"], name="key"))
    table = table.assign(kind=pd.Categorical(["x", "y"]), whole=table.n.astype("Int8"))
    frame = pl.DataFrame(columns | {"lists": [[1], []]})
    sent = {"table": table, "column": table.n, "nameless": pd.Series([1.5]), "frame": frame}
    for name, each in (sent | {"series": frame["text"]}).items():
        session.set(name, each)
    session.run(f"table.iloc[0, 0] = 9; {SEGFAULT}")
    session.pause()
    pd.testing.assert_frame_equal(session.get("table"), table)
    for name in ("column", "nameless"):
        pd.testing.assert_series_equal(session.get(name), sent[name])
    pl.testing.assert_frame_equal(session.get("frame"), frame)
    pl.testing.assert_series_equal(session.get("series"), frame["text"])
    assert session.run("table.iloc[0, 0] = 9").ok
    assert session.get("table").n.iloc[0] == 9


def test_what_arrow_would_change_is_refused(session):
    for frame in (
        pd.DataFrame({"mixed": [1, "a"]}),
        pd.DataFrame({1: [1], "a": [2]}),
        pl.DataFrame({"objects": [object()]}),
    ):
        with pytest.raises(TypeError):
            session.set("frame", frame)
