"""From photos to verified matches, taking from the store whatever an earlier run finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tiepoint.errors import EstimationError, InputError
from tiepoint.features.background import turning_subject
from tiepoint.features.matching import Edge, match_photos
from tiepoint.features.spheres import with_spheres_recognised
from tiepoint.features.verification import cameras_for_rays, verify_matches
from tiepoint.formats.database import Image, read_correspondences
from tiepoint.formats.store import Entry, Store
from tiepoint.geometry.lens import PERSPECTIVE, PROJECTION
from tiepoint.parallel import imap
from tiepoint.photos.cameras import as_sphere, first_guess
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_pixels
from tiepoint.pipeline.cameras import with_known_camera
from tiepoint.pipeline.feature_cache import FeatureCache
from tiepoint.pipeline.inputs import check_enough, code_version, hashed
from tiepoint.pipeline.job import Job
from tiepoint.pipeline.tasks import extract_all, match_all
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


def match(store: Store, job: Job, workers: Executor | None) -> Matched:
    inputs, options, progress = job.inputs, job.options, job.progress
    candidates, left_out = with_known_camera(inputs.photos, options), dict(inputs.left_out)
    candidates = with_spheres_recognised(candidates, options.seed)
    extractor = code_version("features/*.py", "photos/*.py")
    entries = [
        Entry(
            photo.name,
            hashed(content + extractor + "sphere" * photo.is_spherical),
            first_guess(photo),
            focal_is_known=bool(photo.camera or photo.focal_length),
            gps=photo.gps if options.gps else None,
        )
        for photo, content in zip(candidates, inputs.contents, strict=True)
    ]
    verifier = code_version("estimation/*.py", "models/*.py")
    candidate_ids = store.register(entries, hashed(f"{options.seed} {verifier}"))

    features, finished = FeatureCache(store, candidate_ids), store.ids_with_features()
    missing = {row: photo for row, photo in enumerate(candidates) if candidate_ids[row] not in finished}
    for done, (row, result) in enumerate(extract_all(missing, workers), len(finished) + 1):
        if isinstance(result, InputError):
            left_out[candidates[row].name] = str(result)
            store.remove([candidate_ids[row]])
        else:
            features.add(candidate_ids[row], result)
        progress("Features", done, len(candidates))
    usable = [row for row, photo in enumerate(candidates) if photo.name not in left_out]
    photos = [candidates[row] for row in usable]
    features.image_ids = ids = [candidate_ids[row] for row in usable]
    check_enough(photos, left_out)
    job.stopwatch.lap("features")

    pairs = _match_subject(photos, features, store, ids, job, workers)
    job.stopwatch.lap("matching")
    return Matched(photos, ids, ids, features, pairs, dict(sorted(left_out.items())))


def _match_subject(
    photos: list[Photo], features: Sequence[Features], store: Store, ids: list[int], job: Job, workers: Executor | None
) -> list[Pair]:
    """The verified pairs, which on a turntable leave the background out."""
    subject, known, seed = turning_subject(photos, features), store.read_pairs(ids), job.options.seed

    def match_edges(edges: list[Edge]) -> Iterator[Pair]:
        pairs = match_all(photos, subject or features, seed, workers, edges)
        return map(subject.renumbered, pairs) if subject else pairs

    return match_photos(
        photos,
        subject or features,
        known={edge: pair for edge, pair in known.items() if not subject or subject.holds(pair)},
        on_pairs=partial(store.write_pairs, ids),
        match_edges=match_edges,
        seed=seed,
        progress=job.progress,
    )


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
    size_px = max(photos[each].longest_side for each in ends)
    given = size_px, job.options.seed, cameras_for_rays(photos[ends[0]], photos[ends[1]])
    return verify_matches(ends, features[ends[0]], features[ends[1]], pair.matches, ratios, *given)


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
    if camera.is_spherical:
        return replace(as_sphere(photo), camera=camera)
    if photo.is_spherical:  # by its tags, which COLMAP does not read
        return as_sphere(photo)
    if camera != first_guess(replace(photo, focal_length=camera.focal_length, camera_model=camera.model)):
        return replace(photo, camera=camera, camera_model=camera.model)
    return replace(photo, camera_model=camera.model) if camera.lens[PROJECTION] != PERSPECTIVE else photo


def _coloured(features: Features, photo: Photo) -> Features:
    try:
        pixels = read_pixels(photo)
    except InputError:
        return features
    columns, rows = features.keypoints[:, :2].clip(0, (photo.width - 1, photo.height - 1)).astype(int).T
    return replace(features, colours=pixels[rows, columns])
