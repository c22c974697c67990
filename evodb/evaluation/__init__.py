"""Where scoring happens: in this process, in a worker pool or on a Dask cluster."""
