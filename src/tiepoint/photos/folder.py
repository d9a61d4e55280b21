"""Finding the photos in a folder, and the masks that go with them."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.photos.exif import read_photo
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import PHOTO_SUFFIXES, stored_format

RAW_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".dng", ".gpr", ".iiq", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
VIDEO_SUFFIXES = {".3gp", ".avi", ".insv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm", ".wmv"}
UNSUPPORTED_SUFFIXES = {".exr", ".hdr", ".jxl", ".psd", ".tga"}
MIRRORED_ORIENTATIONS = 2, 4, 5, 7
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def find_photos(
    folder: Path, *, masks: Path | None = None, skip: Collection[Path] = ()
) -> tuple[list[Photo], dict[str, str]]:
    """The photos under a folder, in the order of their names, and the reason for each thing that may hold others.

    Hidden files, files of other kinds and the folders in `skip` are passed over.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photos, or a video.")
    paths, unreadable = _files_by_name(folder, [*skip, masks] if masks else skip)
    developed = {path.with_suffix("") for path in paths.values() if path.suffix.lower() in PHOTO_SUFFIXES}
    photos = []
    for name, path in paths.items():
        try:
            if _is_photo(path, has_twin=path.with_suffix("") in developed):
                if _legible(name) != name:
                    raise InputError(f"The name {name} is not valid Unicode. Rename the file.")
                photos.append(from_a_camera(read_photo(path, name)))
        except InputError as error:
            unreadable[name] = str(error)
    reasons = {_legible(name): _legible(reason) for name, reason in unreadable.items()}
    return with_masks(photos, masks) if masks else photos, reasons


def _is_photo(path: Path, *, has_twin: bool) -> bool:
    """Raises for a file that the user may expect to be used.

    A photo's twin of the same stem is not one: it is its raw file, its backup, or a Live Photo's clip.
    """
    suffix = path.suffix.lower()
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would never return
            return False
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}. Check the link or the permissions.") from error
    if suffix in PHOTO_SUFFIXES or has_twin:
        return suffix in PHOTO_SUFFIXES
    if suffix in RAW_SUFFIXES:
        raise InputError(f"{path.name} is a raw file. Develop it to JPEG or TIFF.")
    if suffix in VIDEO_SUFFIXES:
        raise InputError(f"{path.name} is a video. Give it in place of the folder, or save frames of it as photos.")
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path.name} is in a format that is not read. Convert it to JPEG, PNG or TIFF.")
    content = ""
    with suppress(InputError):
        content = stored_format(path)
    if content and suffix[1:2].isalpha():  # such as a thumbnail's .thm; a name that ends in .45 has no suffix
        raise InputError(f"{path.name} holds a {content} picture under another suffix. Rename it to have it used.")
    return bool(content)


def _legible(text: str) -> str:
    return text.encode(errors="replace").decode()


def from_a_camera(photo: Photo) -> Photo:
    """Refuse what no camera model describes. A symmetric scene may seem to fit a mirror image from the other side."""
    if photo.is_partial_panorama:
        raise InputError(
            f"{photo.path.name} is a panorama of part of the sphere. Use the photos that it was stitched from."
        )
    if photo.orientation in MIRRORED_ORIENTATIONS:
        raise InputError(
            f"{photo.path.name} is stored mirrored (EXIF orientation {photo.orientation}). "
            "Save it the right way round, as `mogrify -auto-orient` does."
        )
    return photo


def with_masks(photos: list[Photo], folder: Path) -> list[Photo]:
    """The mask of `a/b.jpg` is `a/b.jpg.png` (as in COLMAP), `a/b.png` or `a/b_mask.png`, in any image format."""
    files, unreadable = _files_by_name(folder, ())
    if unreadable:
        raise InputError(f"Some masks in {folder} are out of reach. {next(iter(unreadable.values()))}")
    masks = {_without_suffix(name): path for name, path in files.items() if path.suffix.lower() in PHOTO_SUFFIXES}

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


def _files_by_name(folder: Path, skip: Collection[Path]) -> tuple[dict[str, Path], dict[str, str]]:
    """The files, and the reason for each subfolder that cannot be listed."""
    root, unreadable = _real(folder), {}

    def note(error: OSError) -> None:
        if (path := Path(error.filename)) == root:
            raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error
        name = path.relative_to(root).as_posix()
        unreadable[f"{name}/"] = f"The folder {name} cannot be listed: {error.strerror}. Check its permissions."

    paths = {path.relative_to(root).as_posix(): path for path in _walk(root, set(map(_real, skip)), note)}
    return {name: paths[name] for name in sorted(paths, key=in_counting_order)}, unreadable


def _walk(folder: Path, skip: set[Path], on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Links to folders are followed, each folder once."""
    seen = skip | {folder}
    for parent, subfolders, files in os.walk(folder, onerror=on_error, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith(".") and name not in SYSTEM_FOLDERS)
        subfolders.clear()
        for name in visible:
            if (real := _real(Path(parent, name))) not in seen:
                seen.add(real)
                subfolders.append(name)
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links, before Python 3.13."""
    return Path(os.path.realpath(path))


def in_counting_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which frame2 comes before frame10, since neighbours in a sequence are matched first."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))], name
