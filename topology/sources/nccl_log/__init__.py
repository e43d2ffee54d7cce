"""What NCCL and RCCL print under NCCL_DEBUG=INFO, read as a stream: how a job connected, and the tree that it saw."""
