"""Facts from sysfs, procfs, lscpu and ibstat."""
