"""All that runs in a turn and its commit.

Each file with a `.pxd` beside it is compiled by Cython where there is a compiler, and otherwise
runs as it is. The files with none hold cold work. `docs/architecture.md` has the rules of both.
"""

from ..compiled import prefer_binaries

prefer_binaries(__path__)
