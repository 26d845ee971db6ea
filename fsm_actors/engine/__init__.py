"""The rules of a world, with no Trio and no I/O. Start reading at `engine.py`."""
