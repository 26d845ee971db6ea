"""One world in shards, on Dask workers."""
