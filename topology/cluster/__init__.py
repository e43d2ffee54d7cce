"""From hosts to a cluster: launchers, gathering, merging and synthetic clusters."""
