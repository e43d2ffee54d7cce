"""From facts to one host's graph."""
