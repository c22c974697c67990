"""A real Dask cluster on loopback."""

from contextlib import contextmanager

import pytest

THRIFTY = {
    "distributed.worker.multiprocessing-method": "forkserver",  # imports Dask once for all workers
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def local_cluster(workers):
    dask, distributed = map(pytest.importorskip, ("dask", "distributed"))
    with (
        dask.config.set(THRIFTY),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        yield cluster
