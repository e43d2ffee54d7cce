"""Facts from KFD, rocminfo, rocm-smi and amd-smi."""
