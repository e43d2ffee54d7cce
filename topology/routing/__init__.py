"""Routes inside a host and over the fabric, which NICs carry a job, and which GPU gets which."""
