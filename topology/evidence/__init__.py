"""Running every probe on a machine, and every reader on saved files."""
