"""What a folder would hold had the process been killed at each moment of a write."""

import os
import shutil
from contextlib import contextmanager

import pytest

from tiepoint.parallel import limit_threads


@contextmanager
def snapshots(folder, into):
    """Yields a list that gets a copy of the folder from before each rename and each removal."""
    copies = []

    def copying(original):
        def step(*given, **options):
            if options or os.path.lexists(given[0]):  # on Windows, rmtree tries to remove even what is not there
                copies.append(shutil.copytree(folder, into / str(len(copies)), symlinks=True))
            return original(*given, **options)

        return step

    with pytest.MonkeyPatch.context() as patch, limit_threads(1):
        for name in "rename", "replace", "unlink", "rmdir":
            patch.setattr(os, name, copying(getattr(os, name)))
        yield copies


def visible(folder):
    """The content of each file that is not hidden, by name."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if "/." not in f"/{name}"}
