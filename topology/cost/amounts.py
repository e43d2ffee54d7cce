"""The sizes and counts that callers give, as Python's own numbers."""

from typing import Any

from topology.model.errors import TopologyError

_LARGEST = 1e30  # so that no product of two overflows


def checked_amount(value: Any, name: str, unit: str = "bytes") -> float:
    """A number from 0 up, as an int or a float. `name` and `unit` are for the error.

    A number of NumPy or of a framework would carry its narrow type through the models: as int32, 8 times 1 GiB is 0.
    """
    plain = value.item() if getattr(value, "ndim", None) == 0 else value
    try:
        if not getattr(plain, "ndim", 0) and 0 <= plain < _LARGEST:
            return plain if isinstance(plain, int) else float(plain)
    except TypeError:
        pass
    raise TopologyError(f"{name} must be a number of {unit} from 0 up to {_LARGEST:g}, not {value!r}")
