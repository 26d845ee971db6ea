"""Runs one chart: its steps, and `StateMachine`. No Trio and no I/O."""
