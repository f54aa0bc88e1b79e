import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

import matplotlib.figure  # noqa: F401 (it writes its font cache, which needs room)
import numpy as np
import pytest

import ppl
from ppl.formats.writing import write_files
from ppl.render.draws import write_csv


@contextmanager
def disk_full_after(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # A module that is first imported here would leave a cut .pyc file, and never import again.
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    "write",
    [
        lambda session: session.save("old.ppl", overwrite=True),  # the program fits, but its data do not
        lambda session: session.plot(file="old.png"),
        lambda session: write_csv(session.draws(), "old.csv"),
        lambda session: write_csv(session.draws(), "new.csv"),
    ],
)
def test_a_failed_write_changes_nothing(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix in ("ppl", "data.json", "png", "csv"):
        (tmp_path / f"old.{suffix}").write_text("precious")
    before = files_in(tmp_path)
    session = ppl.Session({"y": np.ones(10_001)})
    session.run("x ~ Beta(2, 2); observe y ~ Bernoulli(x)")
    with pytest.raises(ppl.PplError, match=r"cannot write (old|new)\..*too large"), disk_full_after(2000):
        write(session)
    assert files_in(tmp_path) == before


def test_an_interrupt_changes_nothing(tmp_path):
    def chunks():
        yield b"half"
        raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_files({tmp_path / "a": [b"new"], tmp_path / "b": chunks()})
    assert files_in(tmp_path) == {"a": b"old"}


def test_links_and_permissions_are_kept(tmp_path):
    real, link, new, usual = (tmp_path / name for name in ("real", "link", "n" * 250, "usual"))
    real.touch()
    real.chmod(0o640)
    link.symlink_to("real")
    usual.touch()
    write_files({link: [b"a", b"b"], new: [b"c"]})
    assert link.is_symlink() and real.read_bytes() == b"ab" and real.stat().st_mode & 0o777 == 0o640
    assert new.stat().st_mode == usual.stat().st_mode and len(files_in(tmp_path)) == 4


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_not_replaced(tmp_path):
    (tmp_path / "a").touch(0o444)
    with pytest.raises(ppl.PplError, match="Permission denied"):
        write_files({tmp_path / "a": [b"new"]})
    assert files_in(tmp_path) == {"a": b""}


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    session = ppl.Session()
    session.run("x = 1")
    session.save(pipe)
    assert os.read(reader, 100).endswith(b"x = 1\n") and pipe.is_fifo()
    os.close(reader)


def test_standard_output_keeps_both_the_draws_and_the_answers(tmp_path):
    command = [sys.executable, "-m", "ppl", "-e", "x ~ Bernoulli(1); query 7", "--ess", "2"]
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as output:
        subprocess.run([*command, "--draws", "/dev/stdout"], stdout=output, check=True)
    assert log.read_text() == "earlier\nx\ntrue\ntrue\n7  7  exact\n"
