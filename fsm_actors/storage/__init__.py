"""Plain values to bytes."""
