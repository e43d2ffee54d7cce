"""`python -m topology COMMAND`."""

from topology.cli import run

if __name__ == "__main__":
    run()
