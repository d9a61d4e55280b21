import os

import pytest

import tiepoint as tp
from tiepoint.files import Permission


@pytest.fixture
def original(tmp_path):
    (path := tmp_path / "photos" / "a.jpg").parent.mkdir()
    path.write_bytes(b"only copy")
    return path


@pytest.mark.parametrize("way", ["itself", "detour", "hard link", "link", "linked folder", "letter case"])
def test_an_input_is_known_under_any_name(original, tmp_path, way):
    alias = tmp_path / "alias"
    if way in ("link", "linked folder") and os.name == "nt":
        pytest.skip("needs symbolic links")
    if way == "hard link":
        alias.hardlink_to(original)
    elif way == "link":
        alias.symlink_to(original)
    elif way == "linked folder":
        alias.symlink_to(original.parent)
        alias /= "a.jpg"
    else:
        alias = original.parent / {"itself": "a.jpg", "detour": "../photos/a.jpg", "letter case": "A.JPG"}[way]
    if not alias.exists():
        pytest.skip("this disk tells letter cases apart")
    for given, written in (original, alias), (alias, original):
        with pytest.raises(tp.InputError, match="destroy the original"):
            Permission([given], overwrite=True).check([written], lambda path: True)


def test_any_other_file_takes_overwrite_unless_it_is_our_own(original, tmp_path):
    Permission([tmp_path / "absent"]).check([tmp_path / "absent"])
    Permission().check([original], lambda path: path == original)
    Permission(overwrite=True).check([original])
    with pytest.raises(tp.InputError, match=r"a\.jpg.*--overwrite"):
        Permission().check([tmp_path / "new", original])


def test_a_folder_and_a_name_given_twice_are_refused(original, tmp_path):
    with pytest.raises(tp.InputError, match="is a folder"):
        Permission(overwrite=True).check([original.parent])
    with pytest.raises(tp.InputError, match="Two results"):
        Permission(overwrite=True).check([tmp_path / "new", original.parent / ".." / "new"])
