"""The command as a process: its version, and no traceback whatever its streams, its machine or its user do."""

import errno
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

import tiepoint as tp
from tiepoint.cli import commands, run

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


def with_command(body):
    """A tiepoint whose command `job` has this body."""
    code = "import os, signal, time\nfrom tiepoint.cli import commands, main\nfrom tiepoint.cli.output import *\n"
    code += f"def job():\n{body}\ncommands.COMMANDS.append(job)\nmain()"
    return [sys.executable, "-c", code, "job"]


def test_the_version_is_the_packages(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"tiepoint {tp.__version__}\n"


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (lambda: np.empty(1 << 58), "Out of memory"),
        (lambda: cv2.resize(np.zeros((2, 2)), (1 << 29, 1 << 29)), "Out of memory"),
        (lambda: os.listdir("no such folder"), "Cannot use no such folder"),  # noqa: PTH208
        (lambda: os.close(9999), os.strerror(errno.EBADF)),
    ],
)
def test_a_failure_of_the_machine_is_one_line(fail, words, monkeypatch, capsys):
    def job():
        fail()

    monkeypatch.setattr(commands, "COMMANDS", [job])
    assert run(["job"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_a_job_ends_well_when_nobody_reads_its_streams():
    reader, writer = os.pipe()
    os.close(reader)
    command = with_command("    warn('a warning')\n    show({}, 'long ' * 99999, as_json=False)")
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)


@posix_only
@pytest.mark.parametrize(("redirection", "status"), [(">&- 2>&-", 0), (">/dev/full", 2)])
def test_closed_or_full_streams(redirection, status):
    if "full" in redirection and sys.platform != "linux":
        pytest.skip("there is no device that is always full")
    command = with_command("    with progress_bars(): show({}, 'result', as_json=False)")
    ended = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *command], capture_output=True, text=True)
    assert ended.returncode == status
    assert ended.stderr == ("Cannot write to standard output: No space left on device.\n" if status else "")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437"])
def test_a_console_that_lacks_letters_gets_their_escapes(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    command = with_command(r"    warn('\ud55c'); show({}, '\ud55c', as_json=False)")
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "\\ud55c\n", "\\ud55c\n")


@pytest.mark.parametrize(
    "body",
    [
        "    signal.raise_signal(signal.SIGINT)",
        "    try: signal.raise_signal(signal.SIGINT)\n    finally: raise ImportError('as NumPy would')",
        "    type('Freed', (), {'__del__': lambda _: signal.raise_signal(signal.SIGINT)})()\n    print('went on')",
    ],
    ids=["plainly", "as another error", "in a finaliser"],
)
def test_ctrl_c_ends_the_command_in_silence(body):
    listening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # even in a background job
    *python, code, job = with_command(body)
    ended = subprocess.run([*python, listening + code, job], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, "", "")
