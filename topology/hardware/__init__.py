"""What products can do: the catalogue, and peak rates of GPUs, CPUs and links."""
