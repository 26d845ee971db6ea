"""Levels from the Tiled editor.

`files.py` turns each file into the shape of Tiled's JSON, so every later rule is written once.
`layers.py` reads that into flat layers of tiles and objects (`objects.py`), with what they inherit
from tilesets and the project (`tilesets.py`). `terrain.py` finds the walls and costs in them, and
makes the `Level`. All work that a file can multiply is first charged to a `Budget`.
"""
