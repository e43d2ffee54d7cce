"""The one interface to a machine: live, recorded, or a tree of its files."""
