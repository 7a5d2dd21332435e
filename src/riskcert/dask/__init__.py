"""Dask collections as tables, and passes over files on a Dask cluster (the extra `dask`)."""

import lazy_loader

# Workers that only read files never import Dask's arrays or pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
