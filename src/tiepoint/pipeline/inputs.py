"""Taking stock of a job's photos, before any is decoded, and of everything else that its results depend on."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tiepoint.errors import EstimationError, InputError
from tiepoint.files import to_json
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import Ledger, digest_of
from tiepoint.parallel import run
from tiepoint.photos.exif import read_photo
from tiepoint.photos.folder import find_photos, in_counting_order, with_masks
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.options import Options
from tiepoint.progress import Progress

FRAMES = "frames"


@dataclass(frozen=True)
class Inputs:
    folder: Path | None  # None where a database stands alone
    photos: list[Photo]
    contents: list[str]  # for each photo, a hash of its file and its mask
    left_out: dict[str, str]

    def source(self, options: Options) -> str:
        """A hash of all that the results depend on."""
        given = [Path(path) for path in (options.gcp, options.database, options.poses) if path]
        files = [digest_of(each) for path in given for each in _model_files_or(path)]
        return hashed(to_json([self, options, files, code_version("**/*.*")]))


def folder_inputs(folder: Path, out: Path, options: Options) -> Inputs:
    photos, unreadable = find_photos(folder, masks=Path(options.masks) if options.masks else None, skip=[out])
    if not photos:
        cause = next(iter(unreadable.values()), "Give a folder of photos, or one video file.")
        raise InputError(f"{folder} holds no readable photo. {cause}")
    return _without_duplicates(folder, photos, unreadable)


def video_inputs(video: Path, ledger: Ledger, options: Options, progress: Progress) -> Inputs:
    content = digest_of(video)
    source = content + code_version("photos/*.py")
    # Frames are replaced before it is known whether they give a model, and an earlier model is useless without its own.
    is_of_another = any(not each.startswith(content) for each in ledger.sources(FRAMES))
    if is_of_another and ledger.matching(model_files("sparse/0")) and not ledger.overwrite:
        raise InputError(
            f"{ledger.folder} holds the model of another video. Choose another folder, or pass --overwrite."
        )
    if not ledger.is_current(FRAMES, source):
        from tiepoint.photos.video import save_keyframes

        with ledger.publishing(FRAMES, source) as drafts:
            save_keyframes(video, drafts / FRAMES, progress)
    paths = [ledger.folder / name for name in sorted(ledger.files(FRAMES), key=in_counting_order)]
    if len(paths) < 2:
        raise EstimationError(f"The view in {video} is blank or never changes. Walk around the subject as you film.")
    photos = [replace(read_photo(path, path.name), device="video") for path in paths]
    masked = with_masks(photos, Path(options.masks)) if options.masks else photos
    return _without_duplicates(ledger.folder / FRAMES, masked, {})


def check_enough(photos: list[Photo], left_out: dict[str, str]) -> None:
    if len(photos) < 2:
        other = f" {next(iter(left_out.values()))}" if left_out else " Take three or more, moving between shots."
        raise EstimationError(f"3D structure needs at least two usable photos, and there are {len(photos)}.{other}")


def _without_duplicates(folder: Path, photos: list[Photo], unreadable: dict[str, str]) -> Inputs:
    """Of identical files the one with the shortest name is kept, as a copy's name is usually the longer."""
    digests = run(lambda photo: digest_of(photo.path) + (digest_of(photo.mask_path) if photo.mask_path else ""), photos)
    original: dict[str, str] = {}
    for photo, digest in sorted(zip(photos, digests, strict=True), key=lambda each: len(each[0].name)):
        original.setdefault(digest, photo.name)
    kept, contents, left_out = [], [], dict(unreadable)
    for photo, digest in zip(photos, digests, strict=True):
        if original[digest] == photo.name:
            kept.append(photo)
            contents.append(digest)
        else:
            left_out[photo.name] = f"{photo.name} is a copy of {original[digest]}, and adds nothing. Delete it."
    check_enough(kept, left_out)
    return Inputs(folder, kept, contents, left_out)


def _model_files_or(path: Path) -> list[Path]:
    return sorted([*path.rglob("*.bin"), *path.rglob("*.txt")]) if path.is_dir() else [path]


@cache
def code_version(*patterns: str) -> str:
    """A hash of some of tiepoint's own source, so that results from other code are never taken up again."""
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in patterns for path in package.glob(pattern) if "__pycache__" not in path.parts)
    return hashed("".join(map(digest_of, paths)))


def hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
