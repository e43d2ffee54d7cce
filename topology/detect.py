"""`python -m topology.detect`: the `detect` command, in the form that launchers can start."""

import sys

from topology.cli import run

if __name__ == "__main__":
    run(["detect", *sys.argv[1:]])
