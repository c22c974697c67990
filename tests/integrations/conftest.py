import pytest


@pytest.fixture(autouse=True)
def _no_doubt_and_no_divergence(monkeypatch, caplog):
    """An untouched script neither departs from its record nor raises doubt about its code."""
    monkeypatch.setenv("CALLS", "0")
    yield
    said = "\n".join(each.getMessage() for each in caplog.get_records("call"))
    # The tests do change this variable between a script's first run and its second.
    said = said.replace("cannot tell whether this changed: variable CUT_AFTER.", "")
    assert "something else" not in said and "cannot tell" not in said
