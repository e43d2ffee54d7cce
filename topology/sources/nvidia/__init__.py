"""Facts from NVML and nvidia-smi."""
