"""Users' values to and from JSON, and their copies and digests."""
