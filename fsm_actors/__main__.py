"""`python -m fsm_actors` is the `fsm-actors` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="fsm-actors")
