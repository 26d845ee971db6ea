"""Charts: how they are declared, checked and compiled. Nothing here runs one."""
