"""Bytes to text, for files that an editor or a shell may have saved in any of the usual encodings."""

from topology.model.errors import TopologyError, warn

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class EncodingError(TopologyError):
    """A file is not text in any one encoding."""


def decode(content: bytes, origin: str) -> str:
    """The text of a user's file. `origin` is the file's name, for messages.

    Raises:
        EncodingError: The content is binary, is cut off inside a character, or mixes encodings.
    """
    from charset_normalizer import from_bytes

    match = from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        # The library counts a sample that holds a colour code as all noise. With many short samples, the few
        # codes in a tool's output spoil too few of them for a wrong encoding to look better.
        steps=32,
        chunk_size=16,
        threshold=0.15,
        preemptive_behaviour=False,  # XML keeps its encoding="..." when a shell saves it in another
    ).best()
    if match is None:
        raise EncodingError(f"{origin}: not text in any one encoding (binary, cut off or mixed); save it as UTF-8")
    if match.encoding == "cp1252":
        # Nearly any bytes are valid in this code page, so damaged UTF-8 can pass for it.
        warn(f"{origin}: not valid UTF-8, so it is read as Windows-1252; if that garbles it, save it as UTF-8")
    return str(match).removeprefix("\ufeff")
