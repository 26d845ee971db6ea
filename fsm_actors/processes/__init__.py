"""Work in other processes, for sweeps and shards: starting those, and packing code for them."""
