from .cluster import local_cluster as local_cluster
from .cluster import on_scheduler as on_scheduler
from .serving import apply_lazily as apply_lazily
from .table import dask_table as dask_table
