import errno
import os

import pytest
from PIL import Image

import tiepoint as tp
from tiepoint.photos.folder import find_photos


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(folder / name, format="PNG")


def test_only_photos_are_found_in_counting_order(tmp_path):
    put(tmp_path, "f10.JPG", "f2.jpg", "b/사진 (1).png", "._f2.jpg", ".cache/a.jpg", "out/a.jpg", "f2.CR2")
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(60))
    put(tmp_path, "lone.nef")
    (tmp_path / "empty.jpg").touch()
    photos, unreadable = find_photos(tmp_path, skip=[tmp_path / "out"])
    assert [photo.name for photo in photos] == ["b/사진 (1).png", "f2.jpg", "f10.JPG"]
    assert set(unreadable) == {"empty.jpg", "lone.nef"}


def test_masks_are_paired_under_each_naming(tmp_path):
    put(tmp_path, "a.jpg", "b.JPG", "s/c.jpg", "d.jpg", "masks/a.jpg.png", "masks/b.png", "masks/s/c_mask.png")
    photos, _ = find_photos(tmp_path, masks=tmp_path / "masks")
    assert [photo.mask_path and photo.mask_path.name for photo in photos] == ["a.jpg.png", "b.png", None, "c_mask.png"]
    with pytest.raises(tp.InputError, match="no mask"):
        find_photos(tmp_path, masks=tmp_path / "masks" / "s")


def test_masks_may_lie_among_the_photos(tmp_path):
    put(tmp_path, "a.png", "a_mask.png", "b.png")
    photos, _ = find_photos(tmp_path, masks=tmp_path)
    assert [(photo.name, bool(photo.mask_path)) for photo in photos] == [("a.png", True), ("b.png", False)]


def test_whatever_may_hold_photos_and_is_not_used_is_named(tmp_path, monkeypatch):
    put(tmp_path, "a.jpg", "a.jpg_original", "no suffix", "10.15.45", "b.thm", "locked/c.jpg")
    for name in "walk.MP4", "a.MOV", "d.jxl", "notes.txt", "README":
        (tmp_path / name).write_text("words")
    scandir = os.scandir

    def refusing(path):  # permissions do not bind the superuser
        if os.fspath(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    photos, unreadable = find_photos(tmp_path)
    assert [photo.name for photo in photos] == ["10.15.45", "a.jpg", "no suffix"]
    causes = {"locked/": "Permission denied", "walk.MP4": "video", "d.jxl": "Convert", "b.thm": "PNG"}
    assert unreadable.keys() == causes.keys() and all(causes[name] in unreadable[name] for name in causes)
    with pytest.raises(tp.InputError, match=r"Cannot list .*locked: Permission denied"):
        find_photos(tmp_path / "locked")


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_that_lead_nowhere_are_named(tmp_path):
    put(tmp_path, "a.jpg")
    (tmp_path / "round").symlink_to(tmp_path)
    (loop := tmp_path / "loop").symlink_to(loop)
    (tmp_path / "card").symlink_to(tmp_path / "unplugged")
    photos, unreadable = find_photos(tmp_path, skip=[loop])
    assert len(photos) == 1 and unreadable.keys() == {"card", "loop"}
    for arguments in {"folder": loop}, {"folder": tmp_path, "masks": loop}:
        with pytest.raises(tp.InputError, match="loop"):
            find_photos(**arguments)
