"""Rooms: named worlds that open on demand, and the stores that keep them."""
