"""The arena that `fsm-actors demo` runs."""
