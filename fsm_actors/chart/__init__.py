"""Charts: how they are declared, checked and compiled. Nothing here runs one."""

from ..compiled import prefer_binaries

prefer_binaries(__path__)
