"""Bytes to text, for files that an editor or a shell may have saved in any of the usual encodings."""

from topology.model.errors import TopologyError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class EncodingError(TopologyError):
    """A file is not text in any one encoding."""


def decode(content: bytes, origin: str) -> str:
    """The text of a user's file. `origin` is the file's name, for messages.

    Raises:
        EncodingError: The content is binary, is cut off inside a character, or mixes encodings.
    """
    from charset_normalizer import from_bytes

    # The library takes colour codes for a sign of a wrong encoding, so it judges the file without their escapes.
    # It must not trust an XML declaration either, which stays when a shell saves the file in another encoding.
    match = from_bytes(content.replace(b"\x1b", b" "), cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or _is_damaged_utf8(content, match.encoding):
        raise EncodingError(
            f"{origin}: not text in any one encoding of UTF-8, UTF-16 and Windows-1252 "
            "(it is binary, cut off, mixed or in another); save it as UTF-8"
        )
    return content.decode(match.encoding, "replace").removeprefix("\ufeff")


def _is_damaged_utf8(content: bytes, encoding: str) -> bool:
    """Nearly any bytes are valid in Windows' code page, but real text in it holds no UTF-8 sequence."""
    return encoding == "cp1252" and not content.decode("utf-8", "ignore").isascii()
