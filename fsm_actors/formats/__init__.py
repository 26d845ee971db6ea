"""Chart files: reading them, and finding likely mistakes in them."""
