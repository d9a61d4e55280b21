"""From photos to verified matches, taking from the store whatever an earlier run finished."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.features.extraction import extract_features
from tiepoint.features.matching import match_photos
from tiepoint.features.verification import verify_matches
from tiepoint.formats.database import Image, read_correspondences
from tiepoint.formats.store import Entry, Store
from tiepoint.parallel import imap
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_pixels
from tiepoint.pipeline.cameras import first_guess, with_known_camera
from tiepoint.pipeline.inputs import check_enough, code_version, hashed
from tiepoint.pipeline.job import Job
from tiepoint.scene.matches import Features, Pair


@dataclass(frozen=True)
class Matched:
    """What the mapper starts from. The lists but `pairs` have a row for each usable photo."""

    photos: list[Photo]
    photo_ids: list[int]  # in the database
    camera_ids: list[int]
    features: Sequence[Features]
    pairs: list[Pair]
    left_out: dict[str, str]


def match(store: Store, job: Job) -> Matched:
    inputs, options, progress = job.inputs, job.options, job.progress
    candidates, left_out = with_known_camera(inputs.photos, options), dict(inputs.left_out)
    extractor = code_version("features/*.py", "photos/*.py")
    entries = [
        Entry(photo.name, hashed(content + extractor), first_guess(photo), bool(photo.camera or photo.focal_length))
        for photo, content in zip(candidates, inputs.contents, strict=True)
    ]
    verifier = code_version("estimation/*.py", "models/*.py")
    candidate_ids = store.register(entries, hashed(f"{options.seed} {verifier}"))

    stored = [store.read_features(image_id) for image_id in candidate_ids]
    extracted = imap(_extract, [photo for photo, each in zip(candidates, stored, strict=True) if each is None])
    photos, ids, features = [], [], []
    for done, (photo, image_id, earlier) in enumerate(zip(candidates, candidate_ids, stored, strict=True), 1):
        if isinstance(result := earlier or next(extracted), InputError):
            left_out[photo.name] = str(result)
            store.remove([image_id])
        else:
            if earlier is None:
                store.write_features(image_id, result)
            photos.append(photo)
            ids.append(image_id)
            features.append(result)
        progress("Features", done, len(candidates))
    check_enough(photos, left_out)
    job.stopwatch.lap("features")

    known, keep = store.read_pairs(ids), partial(store.write_pairs, ids)
    pairs = match_photos(photos, features, known=known, on_pairs=keep, seed=options.seed, progress=progress)
    job.stopwatch.lap("matching")
    return Matched(photos, ids, ids, features, pairs, left_out)


def _extract(photo: Photo) -> Features | InputError:
    try:
        return extract_features(photo)
    except InputError as error:
        return error


def read_matched(path: Path, job: Job) -> Matched:
    """From another tool's database. The photos themselves, where given, add colours, orientation and GPS."""
    database, inputs = read_correspondences(path), job.inputs
    if not database.pairs:
        raise EstimationError(f"{path} holds no matches. Run the feature matcher on it first.")
    on_disk = {photo.name: photo for photo in inputs.photos}
    if inputs.folder and not any(image.name in on_disk for image in database.images):
        raise InputError(f"{inputs.folder} holds none of the photos in {path}, such as {database.images[0].name}.")
    uses = Counter(image.camera_id for image in database.images)
    photos = [_photo_of(image, uses[image.camera_id] > 1, on_disk.get(image.name)) for image in database.images]
    features = list(imap(lambda both: _coloured(*both), zip(database.features, photos, strict=True)))
    pairs = [pair for pair in imap(partial(_verified, photos, features, job), database.pairs) if len(pair.matches)]
    job.stopwatch.lap("database")
    return Matched(
        with_known_camera(photos, job.options),
        [image.id for image in database.images],
        [image.camera_id for image in database.images],
        features,
        pairs,
        {},
    )


def _verified(photos: list[Photo], features: list[Features], job: Job, pair: Pair) -> Pair:
    if pair.fundamental.any():
        return pair
    ends, ratios = (pair.first, pair.second), np.zeros(len(pair.matches))
    size_px = max(max(photos[each].width, photos[each].height) for each in ends)
    return verify_matches(ends, features[ends[0]], features[ends[1]], pair.matches, ratios, size_px, job.options.seed)


def _photo_of(image: Image, shares_camera: bool, on_disk: Photo | None) -> Photo:
    """A camera of a photo's own is COLMAP's default where EXIF is missing, so it says nothing about sharing."""
    camera = image.camera
    if on_disk is None or (on_disk.width, on_disk.height) != (camera.width, camera.height):
        on_disk = Photo(image.name, Path(), camera.width, camera.height)
    photo = replace(
        on_disk,
        focal_length=camera.focal_length if image.focal_is_known else on_disk.focal_length,
        device=f"camera {image.camera_id}" if shares_camera else on_disk.device,
        gps=image.gps or on_disk.gps,
    )
    is_a_guess = camera == first_guess(replace(photo, focal_length=camera.focal_length), camera.model)
    return photo if is_a_guess and not camera.is_fisheye else replace(photo, camera=camera)


def _coloured(features: Features, photo: Photo) -> Features:
    try:
        pixels = read_pixels(photo)
    except InputError:
        return features
    columns, rows = features.keypoints[:, :2].clip(0, (photo.width - 1, photo.height - 1)).astype(int).T
    return replace(features, colours=pixels[rows, columns])
