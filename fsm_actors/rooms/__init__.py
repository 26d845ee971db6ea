"""Many named worlds in one server."""
