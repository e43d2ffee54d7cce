"""What products can do: the catalogue, and peak rates of GPUs, CPUs and links."""

import os

DATA = os.path.join(os.path.dirname(__file__), "data")
"""The folder of the cost models' fitted parameters and constants."""
