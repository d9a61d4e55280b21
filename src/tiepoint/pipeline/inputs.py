"""Taking stock of a job's photos, before any is decoded, and of everything else that its results depend on."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from tiepoint.errors import EstimationError, InputError
from tiepoint.files import to_json
from tiepoint.formats.ledger import LEDGER_NAME, Ledger, digest_of, files_of
from tiepoint.formats.sqlite import DamagedDatabase
from tiepoint.parallel import run
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import find_photos, in_counting_order, with_masks
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.options import Options
from tiepoint.progress import Progress

FRAMES, EXPORTED = "frames", "photos"  # the ledger's groups of a video's keyframes and of an export's copies
GSPLAT_REDUCTIONS = "images_*_png/*.png"  # which its trainer makes beside an export's copies
DIGEST_LENGTH = 64


@dataclass(frozen=True)
class Inputs:
    folder: Path | None  # None where a database stands alone
    photos: list[Photo]
    contents: list[str]  # for each photo, the hash of its file and then that of its mask
    left_out: dict[str, str]
    files: dict[Path, str] = field(default_factory=dict)  # the hash of each input that is no photo or mask

    def with_files_of(self, options: Options) -> "Inputs":
        paths = [Path(path) for path in (options.gcp, options.database, options.rig_file) if path]
        if options.poses:
            from tiepoint.formats.scenes import files_read

            paths += [path for path in files_read(Path(options.poses)) if path.exists()]
        return replace(self, files=self.files | {path: digest_of(path) for path in paths})

    def paths(self) -> Iterator[Path]:
        yield from self.files
        yield from (path for photo in self.photos for path in (photo.path, photo.mask_path) if path)
        yield from (self.folder / name for name in self.left_out if self.folder)

    def source(self, options: Options) -> str:
        """A hash of all that the results depend on."""
        photos = self.folder, self.photos, self.contents, self.left_out
        return hashed(to_json([photos, list(self.files.values()), options, code_version("**/*.*")]))


def folder_inputs(folder: Path, out: Path, options: Options) -> Inputs:
    photos, unreadable = find_photos(folder, masks=Path(options.masks) if options.masks else None, skip=[out])
    copies = _copies_among(folder, [photo.name for photo in photos])
    if not (photos := [photo for photo in photos if photo.name not in copies]):
        cause = next(iter(unreadable.values()), "Give a folder of photos, or one video file.")
        cause = f"It holds only tiepoint's copies, such as {min(copies)}. Give their own folder." if copies else cause
        raise InputError(f"{folder} holds no readable photo. {cause}")
    return _without_duplicates(folder, photos, unreadable)


def _copies_among(folder: Path, names: list[str]) -> set[str]:
    """The photos that an export or a video's job wrote, and a trainer's reductions of those."""
    copies: set[Path] = set()
    for place in {parent for name in names for parent in Path(name).parents[1:2]}:  # as each lies one folder deep
        try:
            written = files_of(folder / place, (EXPORTED, FRAMES))
        except DamagedDatabase as error:
            raise InputError(
                f"{folder / place / LEDGER_NAME} is damaged, so exported copies cannot be told from photos. "
                "Delete it, and move any such copies away."
            ) from error
        copies |= written.union((folder / place).glob(GSPLAT_REDUCTIONS) if written else ())
    return {name for name in names if folder / name in copies}


def video_inputs(video: Path, ledger: Ledger, options: Options, progress: Progress) -> Inputs:
    content = digest_of(video)
    if not ledger.is_current(FRAMES, source := content + code_version("photos/*.py")):
        from tiepoint.photos.video import save_keyframes

        with ledger.publishing(FRAMES, source) as drafts:
            save_keyframes(video, drafts / FRAMES, progress)
    paths = [ledger.folder / name for name in sorted(ledger.files(FRAMES), key=in_counting_order)]
    if len(paths) < 2:
        raise EstimationError(f"The view in {video} is blank or never changes. Walk around the subject as you film.")
    photos = [replace(read_photo(path, path.name), device="video") for path in paths]
    masked = with_masks(photos, Path(options.masks)) if options.masks else photos
    return replace(_without_duplicates(ledger.folder / FRAMES, masked, {}), files={video: content})


def contents_of(photos: Sequence[Photo]) -> list[str]:
    """Empty for a photo that cannot be read."""

    def content_of(photo: Photo) -> str:
        digests = [digest_of(path) for path in (photo.path, photo.mask_path) if path]
        return "".join(digests) if all(digests) else ""

    return run(content_of, photos)


def check_enough(photos: list[Photo], left_out: dict[str, str]) -> None:
    if len(photos) < 2:
        other = f" {next(iter(left_out.values()))}" if left_out else " Take three or more, moving between shots."
        raise EstimationError(f"3D structure needs at least two usable photos, and there are {len(photos)}.{other}")


def _without_duplicates(folder: Path, photos: list[Photo], unreadable: dict[str, str]) -> Inputs:
    """Of identical files the one with the shortest name is kept, as a copy's name is usually the longer."""
    digests = contents_of(photos)
    original: dict[str, str] = {}
    for photo, digest in sorted(zip(photos, digests, strict=True), key=lambda each: len(each[0].name)):
        original.setdefault(digest, photo.name)
    kept, contents, left_out = [], [], dict(unreadable)
    for photo, digest in zip(photos, digests, strict=True):
        if not digest:
            left_out[photo.name] = f"{photo.name} or its mask cannot be read. Check the file and its drive."
        elif original[digest] == photo.name:
            kept.append(photo)
            contents.append(digest)
        else:
            left_out[photo.name] = f"{photo.name} is a copy of {original[digest]}, and adds nothing. Delete it."
    check_enough(kept, left_out)
    return Inputs(folder, kept, contents, left_out)


@cache
def code_version(*patterns: str) -> str:
    """A hash of some of tiepoint's own source, so that results from other code are never taken up again."""
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in patterns for path in package.glob(pattern) if "__pycache__" not in path.parts)
    return hashed("".join(map(digest_of, paths)))


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
