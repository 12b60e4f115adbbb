"""Frames into and out of a session."""

import datetime
import sys

import numpy as np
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
    (column := session.get("nameless")).iloc[0] = 2
    assert column.tolist() == [2]


def test_columns_of_objects_keep_their_values(session):
    columns = {
        "ids": [2**60 + 1, None],
        "records": [{"id": 2**60 + 1}, {"other": b"1"}],
        "lists": [[1, 2], [3]],
        "mixed": ["a", b"b"],
        "days": [datetime.date(2020, 1, 2), None],
        "vectors": [np.ones(2, "f4"), np.ones(3, "f4")],
    }
    session.set("table", pd.DataFrame(columns, index=[7, 7], dtype=object))
    assert repr(session.get("table").to_dict("list")) == repr(columns)
    session.set("wide", pd.get_dummies(pd.Series(pd.Categorical(["a", "b"]))))
    assert session.get("wide").to_dict("list") == {"a": [True, False], "b": [False, True]}
    session.set("months", months := pd.Series(pd.period_range("2020-01", periods=2, freq="M")))
    pd.testing.assert_series_equal(session.get("months"), months)


def test_what_arrow_would_change_is_refused(session):
    days = [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 5)]
    for frame, part in [
        (pd.DataFrame({"n": 1, "days": days}), "'days'"),
        (pd.DataFrame({"bins": pd.cut([1, 2, 3], 2)}), "'bins'"),
        (pd.Series([1, 2], index=["a", b"b"]), "index"),
        (pd.DataFrame({1: [1], "a": [2]}), "names"),
        (pd.DataFrame({True: [1], False: [2]}), "names"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "names"),
        (pl.DataFrame({"objects": [object()]}), "objects"),
    ]:
        with pytest.raises(TypeError, match=part):
            session.set("frame", frame)
