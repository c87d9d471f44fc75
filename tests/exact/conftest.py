import pytest

from linbai.exact import search


@pytest.fixture
def brief(monkeypatch):
    """For tests of what holds however short the search is."""
    monkeypatch.setattr(search, "_WORK", 2e7)
