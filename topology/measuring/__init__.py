"""Timing a cluster. `probing/` takes the readings; all else here is pure, and runs on simulated readings too."""
