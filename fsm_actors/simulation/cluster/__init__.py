"""One world on many Dask workers. docs/architecture.md follows a tick through these files."""
