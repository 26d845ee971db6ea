"""Charts and the machines that run them. No Trio and no I/O."""
