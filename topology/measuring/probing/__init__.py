"""Taking readings in a real job.

Each rank starts a worker process for each of its GPUs, and can kill it whatever it is stuck in. Rank 0 serves a
key-value store of the library's, through which it gives the workers their orders and hears that the ranks are alive.
Nothing is agreed through the backend that is being timed.
"""
