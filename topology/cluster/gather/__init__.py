"""Bringing every rank's view together, over what the job already has."""
