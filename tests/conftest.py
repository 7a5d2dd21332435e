import random
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def repeatable_fresh_seeds(monkeypatch):
    """Fresh seeds differ from call to call, as in use, but repeat from one test run to the next."""
    source = SimpleNamespace(randbelow=random.Random(0).randrange)
    monkeypatch.setattr("riskcert.core.seeds.secrets", source)
