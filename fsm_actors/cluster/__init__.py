"""Work in other processes: one world in shards on Dask workers, and the runs of a sweep."""
