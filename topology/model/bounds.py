"""Limits that are needed where the records, which are slow to import, are not."""

MAX_WORLD_SIZE = 1 << 24
