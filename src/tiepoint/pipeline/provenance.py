"""Which files a model was made from, so that other photos are not taken for its own."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import msgspec

from tiepoint.errors import Error, InputError
from tiepoint.files import to_json
from tiepoint.formats.colmap import model_files
from tiepoint.formats.ledger import Ledger, digest_of
from tiepoint.formats.sqlite import connected
from tiepoint.photos.photo import Photo
from tiepoint.pipeline.finished import (
    DATABASE_FILE,
    PROVENANCE_FILE,
    REPAIR,
    RESULT_FILES,
    RESULTS,
    Reconstruction,
    read_reconstruction,
)
from tiepoint.pipeline.inputs import DIGEST_LENGTH, FRAMES, Inputs, contents_of, hashed
from tiepoint.report.schema import Report

# Version 0.1.0 wrote no such record. Its database has each photo's content hashed together with this.
FIRST_RELEASE_SALT = "9f9200e62ade9710b4483eef211c7e1a796bec4bfe5c70bcf71076f1befd8254"


@dataclass(frozen=True)
class Provenance:
    photos: dict[str, str]  # by name, the SHA-256 of the file and then that of its mask; empty where unknown
    files: dict[str, str]  # by path, the SHA-256 of the control points, poses, database or video; and the masks


def write_provenance(inputs: Inputs, folder: Path) -> None:
    photos = {photo.name: content for photo, content in zip(inputs.photos, inputs.contents, strict=True)}
    files = {os.path.realpath(path): digest for path, digest in inputs.files.items()}
    files |= {os.path.realpath(photo.mask_path): "" for photo in inputs.photos if photo.mask_path}
    (folder / PROVENANCE_FILE).write_text(to_json(Provenance(photos, files), indent=1), "utf-8")


def read_provenance(job: Reconstruction, contents: Iterable[str] = ()) -> Provenance:
    """In a folder of version 0.1.0, a photo is known only if it is among `contents`."""
    if not (path := job.folder / PROVENANCE_FILE).exists():
        stored: list[tuple[str, str]] = []
        with suppress(InputError), connected(job.folder / DATABASE_FILE, read_only=True) as database:
            stored = database.execute(
                "SELECT name, source FROM images JOIN tiepoint_photos USING (image_id)"
            ).fetchall()
        content_of = {hashed(content + FIRST_RELEASE_SALT): content for content in contents}
        photos = {name: content_of.get(source, "") for name, source in stored}
        return Provenance(photos if any(photos.values()) else {}, {})
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Provenance)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged: {error}. {REPAIR}") from error


def files_behind(source: Path, job: Reconstruction | None = None) -> list[Path]:
    """A scene's files and, if it is a job's, the job's other results and all that it was given."""
    from tiepoint.formats.scenes import files_read

    files = files_read(source)
    with suppress(Error):  # any other model stands alone
        if job is None and (real := Path(os.path.realpath(files[0]))).match("sparse/*/*"):
            job = read_reconstruction(real.parents[2])
        if job:
            files += [path for pattern in (*RESULT_FILES, DATABASE_FILE) for path in job.folder.glob(pattern)]
            if photos := job.recorded("photo_folder"):
                files += [photos / photo["name"] for photo in job.report["photos"]]
            files += map(Path, read_provenance(job).files)
    return files


def check_unchanged(job: Reconstruction, photos: Sequence[Photo], *, masks_too: bool) -> None:
    """Refuse photos that are no longer those from which the poses were found."""
    contents = contents_of(photos)
    recorded = read_provenance(job, contents).photos
    for photo, content in zip(photos, contents, strict=True):
        before = recorded.get(photo.name, content)
        if before[:DIGEST_LENGTH] != content[:DIGEST_LENGTH]:
            raise InputError(
                f"{photo.path} has changed since the reconstruction. Run reconstruct again; or, if only its colours "
                f"or tags have, export the model's own folder ({job.folder / 'sparse' / '0'}) with --photos."
            )
        if masks_too and before != content:
            raise InputError(
                f"The mask of {photo.name} has changed since the reconstruction. "
                "Run reconstruct again, or name the masks with --masks to use them as they are now."
            )


def check_same_capture(ledger: Ledger, source: Path, inputs: Inputs | None) -> None:
    """Refuse to replace a model by that of other photos. `inputs` is None for a video."""
    if ledger.permission.overwrite or not (ledger.files(RESULTS) and ledger.matching(model_files("sparse/0"))):
        return  # another tool's model is guarded as any file of others is
    try:
        job = read_reconstruction(ledger.folder)
    except Error:  # without its report, a model is known by the content of its inputs alone
        job = Reconstruction(ledger.folder, cast(Report, {"photo_folder": None, "photos": [], "has_database": True}))
    if inputs is None:
        is_same = _has_same_video(job, digest_of(source), ledger)
    elif inputs.folder is None:
        is_same = _has_same_database(job, source, inputs.files[source])
    else:
        is_same = _has_same_photos(job, inputs)
    if not is_same:
        other = "other photos" if inputs else "another video, or of photos"
        raise InputError(
            f"{ledger.folder} holds the model of {other}. Choose another folder, or pass --overwrite to replace it."
        )


def _has_same_photos(job: Reconstruction, inputs: Inputs) -> bool:
    """A photo is known by its content wherever it lies, and by its name in the same folder."""
    recorded, folder = read_provenance(job, inputs.contents).photos, job.recorded("photo_folder")
    names = {photo["name"] for photo in job.report["photos"]}
    digests = {content[:DIGEST_LENGTH] for content in recorded.values()}
    is_gone = folder is None or not folder.is_dir()
    is_in_place = not is_gone and os.path.realpath(str(folder)) == os.path.realpath(str(inputs.folder))
    names_count = is_in_place or (is_gone and not recorded)
    known = sum(
        content[:DIGEST_LENGTH] in digests or (names_count and photo.name in names)
        for photo, content in zip(inputs.photos, inputs.contents, strict=True)
    )
    # One stray copy does not make another folder the same capture.
    return known >= (1 if is_in_place else max(min(len(recorded or names), len(inputs.photos)) / 2, 2))


def _has_same_video(job: Reconstruction, digest: str, ledger: Ledger) -> bool:
    if job.recorded("photo_folder") == job.folder / FRAMES:
        return any(source.startswith(digest) for source in ledger.sources(FRAMES))
    return digest in read_provenance(job).files.values()


def _has_same_database(job: Reconstruction, path: Path, digest: str) -> bool:
    if not (job.report["has_database"] or (job.folder / PROVENANCE_FILE).exists()):
        return True  # version 0.1.0 did not note which database it read
    recorded = read_provenance(job).files
    return os.path.realpath(path) in recorded or digest in {*recorded.values(), digest_of(job.folder / DATABASE_FILE)}
