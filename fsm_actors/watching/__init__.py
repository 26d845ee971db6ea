"""Reloads charts when their files are saved."""
