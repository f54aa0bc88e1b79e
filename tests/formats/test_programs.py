import gzip
import io

import pytest

from ppl.errors import PplError
from ppl.formats.programs import read_program

NETWORK = b"variable a { type discrete [2] { x, y }; }\nprobability (a) { table 0.5, 0.5; }\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.ppl", b"\xef\xbb\xbf# \xce\xb8\r\na ~ D\r\n"),
        ("m.bif", b"\xef\xbb\xbf" + NETWORK),
        ("m.BIF.gz", gzip.compress(NETWORK, mtime=0)),
    ],
)
def test_each_kind_of_file(name, content, tmp_path):
    path = tmp_path / name
    path.write_bytes(content)
    (draw,) = read_program(path).statements
    assert (draw.target.name, draw.span.place) == ("a", f"{path}:2:1")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"#" * 3_000_000 + b"\na ~ D")))
    assert read_program("-").statements[0].span.place == "-:2:1"


def test_what_is_not_a_file(tmp_path):
    for path, cause in [(tmp_path / "no.ppl", "no file"), (tmp_path, "folder"), ("a\0b", "cannot read")]:
        with pytest.raises(PplError, match=cause):
            read_program(path)


def test_undecodable_bytes_are_located(tmp_path):
    (tmp_path / "m.ppl").write_bytes("\ufeffθ = 1\nθ = 'caf".encode() + b"\xe9'")
    with pytest.raises(PplError, match="not UTF-8") as caught:
        read_program(tmp_path / "m.ppl")
    assert (caught.value.line, caught.value.column) == (2, 9)


@pytest.mark.parametrize(
    "damage", [lambda _: NETWORK, lambda packed: packed[:-9], lambda packed: packed[:12] + bytes(40)]
)
def test_a_corrupt_gzip(damage, tmp_path):
    (tmp_path / "m.bif.gz").write_bytes(damage(gzip.compress(NETWORK)))
    with pytest.raises(PplError, match="not a whole gzip"):
        read_program(tmp_path / "m.bif.gz")


def test_a_gzip_that_keeps_expanding(tmp_path):
    (tmp_path / "m.bif.gz").write_bytes(gzip.compress(b" " * 10**7) * 1000)
    with pytest.raises(PplError, match="200 MB"):
        read_program(tmp_path / "m.bif.gz")


def test_a_program_that_is_too_long(tmp_path):
    (tmp_path / "m.ppl").write_bytes(b"#" * 20_000_001)
    with pytest.raises(PplError, match="20 MB"):
        read_program(tmp_path / "m.ppl")


def test_accents_are_composed_as_in_data_files(tmp_path):
    (tmp_path / "a.ppl").write_text('city = "Ko\u0308ln"', encoding="utf-8")
    assert read_program(tmp_path / "a.ppl").statements[0].value.value == "K\u00f6ln"
