"""Choosing a video's keyframes: a sharp frame each time that the view has moved on."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers, Mask
from tiepoint.errors import InputError
from tiepoint.photos.pixels import write_pixels
from tiepoint.process import held
from tiepoint.progress import Progress

# Motion is the upper quartile of the optical flow, in image diagonals. Of the frames whose motion since the last
# keyframe lies in this range, the sharpest is the next.
MIN_MOTION, MAX_MOTION = 0.03, 0.06
MAX_STILL_MOTION = 0.005
THUMBNAIL_DIAGONAL_PX, PROBE_SPACING_PX = 400, 20
MAX_TRACKING_ERROR = 0.5  # the mean difference of a probe's two patches, over the thumbnail's standard deviation
MIN_PROBES, MIN_TRACKED_SHARE = 6, 0.3
TRACKING_WINDOW_PX = 11
# A probe shows detail if a difference of Gaussians in its window exceeds the sensor's noise and the codec's blocks.
# The blocks are allowed a share of the brightest grey, since a dim video has faint detail.
MIN_DETAIL_SHARE, DARKEST_WHITE, MIN_DETAIL_IN_NOISE, MAX_NOISE_FLOOR = 0.02, 64, 5.0, 8.0
MAX_FAILED_READS = 500  # in a row, before the video is taken to have ended
OPENCV_LOG_ERRORS = 2


@dataclass(frozen=True)
class _Frame:
    number: int
    bgr: Bytes
    thumbnail: Bytes
    sharpness: float


def save_keyframes(video: Path, folder: Path, progress: Progress) -> None:
    """Write the keyframes, upright, as JPEGs named by their frame numbers."""
    folder.mkdir()

    def save(frame: _Frame) -> None:
        write_pixels(np.asarray(cv2.cvtColor(frame.bgr, cv2.COLOR_BGR2RGB)), folder / f"{frame.number:06d}.jpg")

    with ThreadPoolExecutor(1) as writer:
        saves = []
        for frame in _with_new_detail(_keyframes(_frames(video, progress))):
            saves.append(writer.submit(save, frame))
            saves[max(len(saves) - 4, 0)].result()  # so that frames cannot pile up in memory
        for each in saves:
            each.result()


def _frames(video: Path, progress: Progress) -> Iterator[_Frame]:
    """Every frame that can be decoded and is not blank."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it would print a line for each damaged block
    with held("OpenCV's log", _quiet_opencv):
        capture = cv2.VideoCapture(str(video.resolve()), cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    total, number, failures = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0, 0
    try:
        while failures < MAX_FAILED_READS:
            is_decoded, bgr = capture.read()
            if not is_decoded:
                failures += 1
                continue
            number, failures = number + failures + 1, 0
            progress("Keyframes", number, max(total, number))
            if (frame := _measured(number - 1, np.asarray(bgr, np.uint8))).sharpness > 0:
                yield frame
    finally:
        capture.release()
    if not number:
        raise InputError(f"{video} is cut off, or not a video that can be decoded. Give a folder of photos, or an MP4.")
    progress("Keyframes", number, number)


@contextmanager
def _quiet_opencv() -> Iterator[None]:
    log: Any = getattr(cv2.utils, "logging", cv2)  # up to OpenCV 4.12, its functions are in cv2 itself
    level = log.setLogLevel(OPENCV_LOG_ERRORS)
    try:
        yield
    finally:
        log.setLogLevel(level)


def _measured(number: int, bgr: Bytes) -> _Frame:
    """Sharpness is judged at two to four times the thumbnail's size, where blur shows and sensor noise does not."""
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    while np.hypot(*grey.shape) >= 4 * THUMBNAIL_DIAGONAL_PX:
        grey = cv2.pyrDown(grey)
    sharpness = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S))
    while np.hypot(*grey.shape) >= 1.5 * THUMBNAIL_DIAGONAL_PX:
        grey = cv2.pyrDown(grey)
    return _Frame(number, bgr, np.asarray(grey, np.uint8), sharpness)


def _keyframes(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    """The flow at fixed probes is summed from frame to frame, so that the shake of a still camera cancels."""
    previous: _Frame | None = None
    best = key = previous
    travel = at_key = at_best = np.zeros(2)
    for frame in frames:
        flow = _flow(previous.thumbnail, frame.thumbnail) if previous else None
        if flow is None:  # a cut, a jerk or damage: keep both sides, and leave it to matching to join them
            yield from {each.number: each for each in (best, previous, frame) if each and each is not key}.values()
            key, best = frame, None
            travel = at_key = np.zeros(2)
        else:
            before, travel, is_tracked = travel, travel + np.nan_to_num(flow), np.isfinite(flow[:, 0])
            if _motion((travel - at_key)[is_tracked]) > MAX_MOTION and previous and previous is not key:
                key, at_key = (best, at_best) if best else (previous, before)
                best = None
                yield key
            if _motion((travel - at_key)[is_tracked]) >= MIN_MOTION and (not best or frame.sharpness > best.sharpness):
                best, at_best = frame, travel
        previous = frame
    if best:
        yield best


def _with_new_detail(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    """On a bare wall, noise passes for motion or for a cut. So a keyframe must show detail that has moved."""
    last: Bytes | None = None
    for frame in frames:
        probes = _probes(frame.thumbnail)
        probes = probes[_shows_detail(frame.thumbnail, probes)]
        if len(probes) and last is not None and last.shape == frame.thumbnail.shape:
            flow, _ = _tracked(frame.thumbnail, last, probes)
            probes = probes[~(np.hypot(*flow.T) < MIN_MOTION / 2)]
        if len(probes) >= MIN_PROBES:
            last = frame.thumbnail
            yield frame


def _shows_detail(thumbnail: Bytes, probes: Integers) -> Mask:
    half = cv2.pyrDown(thumbnail).astype(np.float32)
    band = cv2.absdiff(half, cv2.GaussianBlur(half, (5, 5), 1.0))
    peaks = cv2.dilate(band, np.ones((TRACKING_WINDOW_PX // 2,) * 2, np.uint8))[probes[:, 1] // 2, probes[:, 0] // 2]
    # For white noise, the band's standard deviation is a fifth of the median difference between neighbours.
    noise = np.median(cv2.absdiff(thumbnail, np.roll(thumbnail, 1))) / 5
    blocks = MIN_DETAIL_SHARE * max(half.max(), DARKEST_WHITE)
    return peaks > max(blocks, min(MIN_DETAIL_IN_NOISE * noise, MAX_NOISE_FLOOR))


def _motion(flow: Floats) -> float:
    """Before a still background, as on a turntable, it is that of the probes that move."""
    lengths = np.sort(np.hypot(*flow.T))
    moving = lengths[lengths > MAX_STILL_MOTION]
    lengths = moving if MIN_PROBES <= len(moving) < len(lengths) / 2 else lengths
    return float(lengths[3 * len(lengths) // 4])


def _flow(before: Bytes, after: Bytes) -> Floats | None:
    """At the grid of probes; None where too many are lost."""
    if before.shape != after.shape or not len(probes := _probes(before)):
        return None
    flow, textured = _tracked(before, after, probes)
    return flow if np.isfinite(flow[:, 0]).sum() >= max(MIN_PROBES, MIN_TRACKED_SHARE * textured) else None


def _probes(thumbnail: Bytes) -> Integers:
    x, y = (np.arange(PROBE_SPACING_PX // 2, side, PROBE_SPACING_PX) for side in thumbnail.shape[::-1])
    return np.column_stack([x.repeat(len(y)), np.tile(y, len(x))])


def _tracked(before: Bytes, after: Bytes, probes: Integers) -> tuple[Floats, int]:
    """Lucas-Kanade flow in image diagonals, NaN where a probe is lost, and how many probes had any texture."""
    starts, stop = probes.astype(np.float32), (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
    ends, status, error = cv2.calcOpticalFlowPyrLK(
        before, after, starts, starts.copy(), winSize=(TRACKING_WINDOW_PX,) * 2, criteria=stop
    )
    textured = np.flatnonzero(status)  # the error of any other probe is uninitialised memory
    found = textured[error.ravel()[textured] < MAX_TRACKING_ERROR * before[::4, ::4].std()]
    flow = np.full(probes.shape, np.nan)
    flow[found] = (ends[found] - starts[found]) / np.hypot(*before.shape)
    return flow, len(textured)
