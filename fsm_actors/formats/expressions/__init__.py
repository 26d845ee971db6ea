"""The small language in which chart files write conditions and actions."""
