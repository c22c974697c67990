"""What has individuals scored."""

from collections.abc import Callable

from evodb.events import Results, Task

Report = Callable[[Results], None]


class Executor:
    """Makes one attempt at each individual that it is given."""

    def score(self, task: Task, report: Report, leave: int = 0) -> None:
        """Start on `task`, and block until at most `leave` of all that were given are unreported.

        Those go on being scored, and are reported in a later call. `report` may be called from
        another thread, but never concurrently, and what it raises is passed on. On
        KeyboardInterrupt, what has finished is reported first, perhaps again; a call that was in
        progress when the signal came is not reported.
        """
        raise NotImplementedError

    @property
    def workers(self) -> int:
        """How many individuals it can score at a time."""
        return 1

    @property
    def capacity(self) -> int:
        """How many it must have been given, for no worker to wait."""
        return self.workers

    def wind_down(self) -> None:
        """From now on, start no call, and let `score` return once those in progress have ended.
        Any thread may ask for this."""

    def close(self) -> None:
        """Stop every worker, busy or not."""
