"""A keeper that ends before it has opened the file."""

import pytest

import evodb
from evodb.store.sqlite import link

# The first keeper does this, and later ones are the real one.
SCRIPT = """
import os, runpy, socket
if not os.path.exists({marker!r}):
    os.mkdir({marker!r})
    {ending}
    os._exit(1)
runpy.run_path({keeper!r}, run_name="__main__")
"""
ENDINGS = {
    "at its start": "pass",
    "with the request in hand": "os.fork() or socket.recv_fds(socket.socket(fileno=0), 1, 1)",
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_a_run_starts_another_keeper(tmp_path, monkeypatch, ending):
    script, marker = tmp_path / "keeper.py", tmp_path / "ended"
    script.write_text(SCRIPT.format(marker=str(marker), ending=ending, keeper=str(link._SCRIPT)))
    monkeypatch.setattr(link, "_SCRIPT", script)
    monkeypatch.setattr(link, "_circumstances", lambda: script)  # so this test has its own keepers
    monkeypatch.setattr("evodb.store.sqlite.files.on_network", lambda path: True)  # no probe
    run = evodb.evolve(sum, evodb.Bits(9), direction="maximize", population=4, generations=1)
    assert marker.exists()
    assert run.status == "finished"
