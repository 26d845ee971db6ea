"""A reader for each format of chart file. Each fills in a `Draft`."""
