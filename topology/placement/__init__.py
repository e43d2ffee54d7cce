"""Meshes of ranks, and the search for the order that suits the hardware."""
