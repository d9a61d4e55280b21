"""Finding the photos in a folder, and the masks that go with them."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.photos.exif import read_photo
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import PHOTO_SUFFIXES

RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
MIRRORED_ORIENTATIONS = 2, 4, 5, 7
THUMBNAIL_FOLDERS = {"__MACOSX", "@eaDir"}


def find_photos(
    folder: Path, *, masks: Path | None = None, skip: Collection[Path] = ()
) -> tuple[list[Photo], dict[str, str]]:
    """The photos under a folder, in the order of their names, and the reason for each one that cannot be read.

    Hidden files, files of other kinds and the folders in `skip` are passed over.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos, or a video.")
    paths = _files_by_name(folder.resolve(), [*skip, masks] if masks else skip)
    developed = {path.with_suffix("") for path in paths.values() if path.suffix.lower() in PHOTO_SUFFIXES}
    photos, unreadable = [], {}
    for name, path in paths.items():
        if path.suffix.lower() in RAW_SUFFIXES and path.with_suffix("") not in developed:
            unreadable[name] = f"{path.name} is a raw file. Develop it to JPEG or TIFF."
        elif path.suffix.lower() in PHOTO_SUFFIXES and (legible := name.encode(errors="replace").decode()) != name:
            unreadable[legible] = f"The name {legible} is not valid Unicode. Rename the file."
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            try:
                photos.append(unmirrored(read_photo(path, name)))
            except InputError as error:
                unreadable[name] = str(error)
    return with_masks(photos, masks) if masks else photos, unreadable


def unmirrored(photo: Photo) -> Photo:
    """Refuse a mirror image: no camera sees one, though a symmetric scene may seem to fit it from the other side."""
    if photo.orientation in MIRRORED_ORIENTATIONS:
        raise InputError(
            f"{photo.path.name} is stored mirrored (EXIF orientation {photo.orientation}). "
            "Save it the right way round, as `mogrify -auto-orient` does."
        )
    return photo


def with_masks(photos: list[Photo], folder: Path) -> list[Photo]:
    """The mask of `a/b.jpg` is `a/b.jpg.png` (as in COLMAP), `a/b.png` or `a/b_mask.png`, in any image format."""
    files = _files_by_name(folder.resolve(), ()).items()
    masks = {_without_suffix(name): path for name, path in files if path.suffix.lower() in PHOTO_SUFFIXES}

    def mask_of(photo: Photo) -> Path | None:
        stem = _without_suffix(photo.name)
        candidates = (masks.get(key) for key in (photo.name.lower(), f"{stem}_mask", stem))
        return next((path for path in candidates if path and path != photo.path), None)

    masked = [replace(photo, mask_path=mask_of(photo)) for photo in photos]
    if photos and not (used := {photo.mask_path for photo in masked} - {None}):
        raise InputError(f"{folder} holds no mask for these photos. Name them like {photos[0].name}.png.")
    return [photo for photo in masked if photo.path not in used]  # masks may lie among the photos


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0].lower()


def _files_by_name(folder: Path, skip: Collection[Path]) -> dict[str, Path]:
    paths = {path.relative_to(folder).as_posix(): path for path in _walk(folder, {each.resolve() for each in skip})}
    return {name: paths[name] for name in sorted(paths, key=in_counting_order)}


def _walk(folder: Path, skip: set[Path]) -> Iterator[Path]:
    """Links to folders are followed, each folder once."""
    seen = skip | {folder.resolve()}
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith(".") and name not in THUMBNAIL_FOLDERS)
        subfolders.clear()
        for name in visible:
            if (real := Path(parent, name).resolve()) not in seen:
                seen.add(real)
                subfolders.append(name)
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def in_counting_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which frame2 comes before frame10, since neighbours in a sequence are matched first."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))], name
