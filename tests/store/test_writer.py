"""The thread that commits."""

import threading
from types import SimpleNamespace

import evodb
from evodb.store import writer


def test_a_call_to_commit_is_not_lost_if_it_comes_as_a_wait_times_out(monkeypatch):
    still_set = []

    class LateEvent(threading.Event):
        timed_out = False

        def wait(self, timeout):
            if self.timed_out:
                still_set.append(self.is_set())
                return True
            self.timed_out = super().wait()
            return False

    late = SimpleNamespace(Event=LateEvent, Lock=threading.Lock, Thread=threading.Thread)
    monkeypatch.setattr(writer, "threading", late)
    monkeypatch.setattr(writer, "_INTERVAL", 1000)  # so that the only call is at the run's end
    evodb.evolve(sum, evodb.Bits(9), direction="maximize", population=4, generations=1)
    assert still_set == [True]
