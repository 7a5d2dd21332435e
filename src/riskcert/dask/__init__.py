"""Dask collections as tables, and passes over files on a Dask cluster (the extra `dask`)."""

from riskcert.dask.cluster import local_cluster, on_scheduler

__all__ = ["local_cluster", "on_scheduler"]
