import os

import pytest
from api_sessions import enter_own_folder


@pytest.fixture(autouse=True)
def folder(base, monkeypatch):
    return enter_own_folder(base, monkeypatch)


@pytest.fixture
def policy(python):
    return {"python": python, "env": [name for name in os.environ if name.startswith("OPENBLAS_")]}
