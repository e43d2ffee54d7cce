"""What a transfer or a matmul will cost."""
