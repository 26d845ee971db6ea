"""Starts other processes for sweeps and shards, and packs code to send to them."""
