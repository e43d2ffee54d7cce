"""The document: its records, its errors, its file and its networkx view."""
