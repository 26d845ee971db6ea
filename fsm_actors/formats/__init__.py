"""Charts as data: reading them from files, finding likely mistakes, and drawing them."""
