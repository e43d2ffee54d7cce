"""Diagrams of a host and of a fabric. They are laid out once, for the page and for `show --svg` alike."""
