"""Files as editors and shells save them."""

import io
import random
import tarfile

import pytest

import topology
from tests.support.fakes import ROOT
from topology.model.encoding import decode
from topology.model.storage import dumps, is_document

MATRIX = (ROOT / "examples/matrix.txt").read_text()
COLOURED = "\x1b[4m" + MATRIX.replace("\n", "\x1b[0m\n", 1)
BINARY = random.Random(0).randbytes(4096)
MARKED = ["utf-8-sig", "utf-16", "utf-32"]
UNMARKED = ["utf-8", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", MARKED + UNMARKED)
@pytest.mark.parametrize(
    "text", [MATRIX, "é\n" + COLOURED, "Zürich, café\n" + MATRIX, "这是我们的机器\n" + MATRIX, "GPU0 X\n"]
)
def test_unicode_is_read_in_each_of_its_encodings(text, encoding):
    assert decode(text.encode(encoding), "file") == text


def test_big_endian_utf_16_with_a_mark_is_read():
    assert decode(("\ufeff" + MATRIX).encode("utf-16-be"), "file") == MATRIX


@pytest.mark.parametrize("encoding", ["utf-8", *MARKED])
@pytest.mark.parametrize(
    "text",
    ["", "1", "é\n" + COLOURED, "é \n" + COLOURED, "\a\b" + MATRIX + "\x1a", "╭──────╮\n│ GPU0 │\n╰──────╯\n" * 3],
)
def test_terminal_output_is_not_taken_for_noise(text, encoding):
    assert decode(text.encode(encoding), "file") == text


@pytest.mark.parametrize("encoding", MARKED + UNMARKED)
def test_a_matrix_coloured_throughout_describes_the_same_host(write, encoding):
    coloured = MATRIX.replace("GPU", "\x1b[4mGPU").replace("\t", "\x1b[0m\t")
    expected = topology.read(write(MATRIX)).hosts[0].layout
    assert topology.read(write(coloured.encode(encoding))).hosts[0].layout == expected


@pytest.mark.parametrize("text", ["Zürich, “café”\n" + MATRIX, "é\n" + COLOURED, MATRIX.replace(" ", "\xa0")])
def test_the_windows_code_page_is_read(text):
    assert decode(text.encode("cp1252"), "notes.txt") == text


@pytest.mark.parametrize(
    "content",
    [
        ("café\n" + MATRIX).encode() + b"\x81\n",
        MATRIX.replace(" ", "\xa0").encode() + b"\xe9\n",
        MATRIX.encode() + MATRIX.encode("utf-16"),
        MATRIX.encode("utf-16")[:-1],
        BINARY,
    ],
    ids=["stray byte", "stray byte that the code page has", "two encodings", "cut off", "binary"],
)
def test_a_file_in_no_one_encoding_is_refused_by_name(tmp_path, content):
    (tmp_path / "odd.txt").write_bytes(content)
    for read in (topology.read, topology.read_fabric, topology.load):
        with pytest.raises(topology.TopologyError, match=r"odd\.txt: not text in any one encoding"):
            read(tmp_path / "odd.txt")


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_a_binary_file_in_a_folder_or_archive_is_skipped(tmp_path, write):
    files = {"a.bin": BINARY, "matrix.txt": MATRIX.encode()}
    folder = tmp_path / "evidence"
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for path in (folder, write(tar_of(files))):
        with pytest.warns(topology.TopologyWarning, match=r"skipped .*a\.bin: not text in any one encoding"):
            assert len(topology.read(path).hosts[0].layout.gpus) == 4


@pytest.mark.parametrize("encoding", MARKED + UNMARKED)
def test_a_document_is_known_and_loaded_in_any_encoding(write, encoding):
    document = dumps(topology.read(write(MATRIX)))
    assert is_document(document.encode(encoding))
    assert dumps(topology.load(write(document.encode(encoding)))) == document


def test_an_archive_that_holds_a_document_is_not_one(write):
    document = dumps(topology.read(write(MATRIX))).encode()
    assert not is_document(tar_of({"host.json": document}))
    assert not is_document(BINARY)
