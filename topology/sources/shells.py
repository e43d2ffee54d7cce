"""The output of a parallel shell, sorted by host: pdsh, dshbak, clush, parallel-ssh and ansible.

It is split as bytes, so that one host's garbage cannot spoil the text of the others.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise

from topology.model import hostlists
from topology.model.encoding import decode
from topology.model.errors import TopologyError
from topology.model.names import has_digit
from topology.sources.text.cleaning import TIMESTAMP
from topology.sources.text.streams import is_process_label

MAX_HOSTS = 100_000
_SAMPLE_BYTES = 1 << 18  # of the start, which tells whether the lines are labelled
_MAX_CAUSE_CHARS = 200
_MAX_NAME_CHARS = 253
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,20}m")
_TIMESTAMP = re.compile(TIMESTAMP.pattern.encode(), re.MULTILINE)

_MARGIN = rb"[ \t>]{0,16}"  # indented, or quoted in a mail
_HOST = rb"\w[\w.-]{0,252}"
_HOSTS = rb"[\w\[][\w.,@\[\]-]*"
# "n1: line". Only one space belongs to the label.
_LABEL = re.compile(rb"%s(%s):(?: |$|(?=\t))" % (_MARGIN, _HOST))
# "n[1-3]: line", "n1,m2: line"
_LABEL_OF_MANY = re.compile(rb"\n%s[a-z][\w.-]{0,252}(?:\[[0-9]+[-,]|[0-9],)[\w.,\[\]-]+: " % _MARGIN)
_BEFORE_COLON = re.compile(rb"(?<![\w.-])([\w.-]+): ")
# "pdsh@me: n3: ssh exited with exit code 255", "clush: n[3-4] (2): command timeout"
_COMPLAINT = re.compile(rb"\n%s(?:pdsh@[\w.-]+|clush): (%s)(?: \([0-9]+\))?: ([^\n]*)" % (_MARGIN, _HOSTS))
# Only these are about a host; "clush: error: ..." is not.
_ABOUT_A_HOST = re.compile(rb"exited with|killed by|time ?out|timed out|connect|read:|rcmd|mcmd|gethostbyname")
# 16 dashes from dshbak and 15 from clush. Tools print dashes too, so all three lines must match.
_DASHED = re.compile(rb"\n%s(-{15,16}) *\n%s(%s)(?: \([0-9]+\))? *\n%s\1 *(?=\n)" % (_MARGIN, _MARGIN, _HOSTS, _MARGIN))
# "[1] 12:00:00 [FAILURE] me@n3:22 Exited with error code 255"
_PSSH = re.compile(
    rb"\[[0-9]{1,9}\] [0-9:]{8} \[(SUCCESS|FAILURE)\] (?:[\w.-]{1,64}@)?(%s)(?::[0-9]+)? *([^\n]*)" % _HOST
)
# "n1 | CHANGED | rc=0 >>", "n3 | UNREACHABLE! => {"
_ANSIBLE = re.compile(rb"\n%s(%s) \| (CHANGED|SUCCESS|FAILED|UNREACHABLE|SKIPPED)\b!?([^\n]*)" % (_MARGIN, _HOST))
# The command ran to its end. 255 is ssh's own failure, 124 that of `timeout`, and those above 128 are signals.
_OWN_STATUS = re.compile(r"(?:exit code|error code|rc=) ?(?:[0-9]{1,2}|12[67])$")


@dataclass
class HostOutput:
    """What one host printed, and what the shell said of it if it failed."""

    content: bytearray = field(default_factory=bytearray)
    failure: str | None = None

    @property
    def was_cut_short(self) -> bool:
        """Whether the shell lost the host or gave it up, as against a command that ended with an error of its own."""
        return self.failure is not None and not _OWN_STATUS.search(self.failure)


class _Outputs(dict[str, HostOutput]):
    """The outputs by host. Hosts that share a block share its bytes until one of them gets more."""

    def of(self, name: str) -> HostOutput:
        if name not in self:
            if len(self) >= MAX_HOSTS:
                raise ValueError(f"more hosts than the limit of {MAX_HOSTS:,}")
            self[name] = HostOutput()
        return self[name]

    def add(self, hosts: bytes, content: bytes, failure: bytes | str | None = None) -> None:
        shared = bytearray(content)
        for name in hostlists.expand(hosts.decode()):
            output = self.of(name)
            if content:
                output.content = output.content + shared if output.content else shared
            if failure and not output.was_cut_short:
                cause = failure if isinstance(failure, str) else failure.decode(errors="replace")
                output.failure = " ".join(cause.split())[:_MAX_CAUSE_CHARS]


def split_hosts(content: bytes, origin: str) -> dict[str, HostOutput]:
    """Each host's output by its name. It is empty if the content is not laid out as a parallel shell's.

    Raises:
        TopologyError: A list of hosts is malformed or beyond the limit, or labels single lines.
    """
    content = _plain(content, origin)
    outputs = _Outputs()
    try:
        content = _take_complaints(content, outputs)
        if b" | " in content and _ANSIBLE.search(content):
            _split_ansible(content, outputs)
        elif (b"[SUCCESS]" in content or b"[FAILURE]" in content) and _PSSH.search(content):
            _split_pssh(content, outputs)
        elif b"-" * 15 in content and _DASHED.search(content):
            _split_dashed(content, outputs)
        elif len(_LABEL_OF_MANY.findall(content, 0, _SAMPLE_BYTES)) > 2:
            raise ValueError("its lines are each labelled with several hosts, as by `clush -bL`; collect without -L")
        elif outputs or _is_labelled(content[:_SAMPLE_BYTES]):
            _split_labelled(content, outputs)
    except ValueError as error:
        raise TopologyError(f"{origin}: {error}") from None
    return outputs


def _plain(content: bytes, origin: str) -> bytes:
    """The content as UTF-8 without colours and timestamps, with a line feed before its first line and after each."""
    if content[:200].count(b"\0") > len(content[:200]) // 4:  # UTF-16 or UTF-32
        content = decode(content, origin).encode()
    content = content.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in content:
        content = re.sub(rb"\r+\n?", b"\n", content)
    content = _COLOUR.sub(b"", content)
    start = content[:_SAMPLE_BYTES]
    if 2 * len(_TIMESTAMP.findall(start)) > start.count(b"\n"):
        content = _TIMESTAMP.sub(b"", content)
    return b"".join((b"\n", content, b"\n"))


def _take_complaints(content: bytes, outputs: _Outputs) -> bytes:
    """Note what pdsh and clush say of failed hosts, wherever it stands, and return the rest."""

    def take(complaint: re.Match[bytes]) -> bytes:
        if _ABOUT_A_HOST.search(complaint[2]):
            outputs.add(complaint[1], b"", complaint[2])
        return b""

    return _COMPLAINT.sub(take, content) if b"pdsh@" in content or b"clush: " in content else content


def _blocks(header: re.Pattern[bytes], content: bytes) -> Iterator[tuple[re.Match[bytes], bytes]]:
    """Each header, with the lines that follow it up to the next."""
    for this, following in pairwise(chain(header.finditer(content), [None])):
        if this:
            yield this, content[this.end() + 1 : following.start() if following else None] + b"\n"


def _split_dashed(content: bytes, outputs: _Outputs) -> None:
    first_start = None
    for header, body in _blocks(_DASHED, content):
        if first_start is None:
            first_start = header.start()
        if header[2].startswith(b"pdsh@"):  # dshbak takes pdsh's own messages for one more host's
            _take_complaints(b"".join(b"\npdsh@me: " + line.lstrip(b" \t>") for line in body.splitlines()), outputs)
        else:
            outputs.add(header[2], body)
    # See `_lines_that_run_on`. Once dshbak has sorted the lines, nothing shows where the sound host's belonged.
    for name, output in list(outputs.items()):
        if output.was_cut_short:
            for other, _ in _other_labels(_last_line(output.content), name, outputs):
                outputs.add(other.encode(), b"", f"dshbak gave one of its lines to {name}, which was cut off")
    # clush prints the hosts' standard error as it comes, with labels, before the blocks.
    for line in content[:first_start].splitlines(keepends=True):
        label = _LABEL.match(line)
        if label and label[1].decode() in outputs:
            outputs.add(label[1], line[label.end() :])


def _split_pssh(content: bytes, outputs: _Outputs) -> None:
    for header, body in _blocks(_PSSH, content):
        failure = (header[3].strip() or b"it failed") if header[1] == b"FAILURE" else None
        outputs.add(header[2], re.sub(rb"(?m)^Stderr: ", b"", body), failure)


def _split_ansible(content: bytes, outputs: _Outputs) -> None:
    for header, body in _blocks(_ANSIBLE, content):
        host, state, rest = header.groups()
        failure = None if state in (b"CHANGED", b"SUCCESS") else state.decode().lower()
        if rest.startswith(b" => "):  # the result of `script`, or of any module that could not run
            body, failure = _ansible_result(rest.removeprefix(b" => ") + b"\n" + body, failure)
        elif status := re.match(rb" \| (rc=-?[0-9]+)(?: \| \(stdout\) (.*))?", rest):
            failure = failure and f"{failure}, {status[1].decode()}"
            if status[2] is not None:  # -o puts it all on one line
                body = status[2].replace(b" (stderr) ", b"\n").replace(b"\\r", b"").replace(b"\\n", b"\n") + b"\n"
        else:
            body, failure = b"", failure and failure + rest.decode(errors="replace")
        outputs.add(host, body, failure)


def _ansible_result(source: bytes, failure: str | None) -> tuple[bytes, str | None]:
    """The output and the failure in a result that ansible prints as JSON."""
    with suppress(ValueError, RecursionError):
        result, _ = json.JSONDecoder().raw_decode(source.decode(errors="replace"))
        if isinstance(result, dict):
            if failure:
                failure += f", rc={result['rc']}" if "rc" in result else f": {result.get('msg', '')}"
            return f"{result.get('stdout', '')}\n".encode(errors="replace"), failure
    return b"", "ansible's result is cut off"


def _is_labelled(sample: bytes) -> bool:
    """Whether most lines start with what may be a host's name. A key before a value is used once, and has no digit."""
    lines = [line for line in sample.splitlines() if line.strip()]
    uses = Counter(label[1].decode() for line in lines if (label := _LABEL.match(line)))
    of_hosts = [count for name, count in uses.items() if not is_process_label(name) and (count > 2 or has_digit(name))]
    return 2 * sum(of_hosts) > len(lines)


def _split_labelled(content: bytes, outputs: _Outputs) -> None:
    by_label = _by_label(io.BytesIO(content), outputs)
    if run_on := _lines_that_run_on(by_label, outputs):
        by_label = _by_label((part for line in io.BytesIO(content) for part in run_on.get(line, [line])), outputs)
    for label, said in by_label.items():
        outputs[label.decode()].content = said
    # A line or two of somebody's own, such as "Note: ...", must not pass for a host that is unlike all the others.
    are_numbered = any(map(has_digit, outputs))
    for name, output in list(outputs.items()):
        is_like_a_host = has_digit(name) or (name.islower() and not are_numbered)
        if not is_like_a_host and not output.failure and output.content.count(b"\n") <= 2:
            del outputs[name]


def _by_label(lines: Iterable[bytes], outputs: _Outputs) -> dict[bytes, bytearray]:
    """What follows each label. Each label's host is entered in `outputs`."""
    by_label: dict[bytes, bytearray] = {}
    for line in lines:
        start, _, rest = line.partition(b": ")
        if start not in by_label:  # nearly every line's is, and spares the pattern
            label = _LABEL.match(line)
            if not label:
                continue
            start, rest = label[1], line[label.end() :]
            outputs.of(start.decode())
            by_label.setdefault(start, bytearray())
        by_label[start] += rest
    return by_label


def _lines_that_run_on(by_label: dict[bytes, bytearray], outputs: _Outputs) -> dict[bytes, list[bytes]]:
    """The lines that are of several hosts, each with its parts.

    pdsh does not end the last line of a host that was cut off, so the next line of another follows at once, as in
    "n1: GPU3 NV1n2: GPU0 X". That must not cost the sound host its line.
    """
    found = {}
    for label, said in by_label.items():
        last = _last_line(said)
        if starts := [start for _, start in _other_labels(last, label.decode(), outputs)]:
            first, *others = (last[start:end] + b"\n" for start, end in pairwise([0, *starts, len(last)]))
            found[b"%s: %s\n" % (label, last)] = [b"%s: %s" % (label, first), *others]
    return found


def _last_line(said: bytearray) -> bytes:
    return bytes(said[said.rfind(b"\n", 0, -1) + 1 : -1])


def _other_labels(line: bytes, host: str, outputs: _Outputs) -> Iterator[tuple[str, int]]:
    """The other hosts whose labels stand inside a line of this one's, each with where its label starts."""
    for word in _BEFORE_COLON.finditer(line):
        text = word[1][-_MAX_NAME_CHARS:].decode()
        endings = (text[skipped:] for skipped in range(len(text)))
        other = next((name for name in endings if name in outputs), host)
        if other != host and has_digit(other) and not is_process_label(other):
            yield other, word.end(1) - len(other)
            host = other
