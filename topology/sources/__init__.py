"""One module per source of facts. Each returns `Facts`, and knows nothing of graphs."""
