"""Reads chart files and Tiled maps, and finds likely mistakes in charts."""
