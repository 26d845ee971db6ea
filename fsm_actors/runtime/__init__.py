"""Worlds of actors on Trio."""
