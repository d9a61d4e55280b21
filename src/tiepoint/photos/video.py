"""Choosing a video's keyframes: a sharp frame each time that the view has moved on."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats
from tiepoint.errors import InputError
from tiepoint.photos.pixels import write_pixels
from tiepoint.progress import Progress

# Motion is the upper quartile of the optical flow, in image diagonals. Of the frames whose motion since the last
# keyframe lies in this range, the sharpest is the next.
MIN_MOTION, MAX_MOTION = 0.03, 0.06
MAX_STILL_MOTION = 0.005
THUMBNAIL_DIAGONAL_PX, PROBE_SPACING_PX = 400, 20
MAX_TRACKING_ERROR = 0.5  # the mean difference of a probe's two patches, over the thumbnail's standard deviation
MIN_PROBES, MIN_TRACKED_SHARE = 6, 0.3
MAX_FAILED_READS = 500  # in a row, before the video is taken to have ended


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
        for frame in _keyframes(_frames(video, progress)):
            saves.append(writer.submit(save, frame))
            saves[max(len(saves) - 4, 0)].result()  # so that frames cannot pile up in memory
        for each in saves:
            each.result()


def _frames(video: Path, progress: Progress) -> Iterator[_Frame]:
    """Every frame that can be decoded and is not blank."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it would print a line for each damaged block
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    capture = cv2.VideoCapture(str(video.resolve()), cv2.CAP_FFMPEG)
    cv2.utils.logging.setLogLevel(level)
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
            key, best, at_key = frame, None, travel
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


def _motion(flow: Floats) -> float:
    """Before a still background, as on a turntable, it is that of the probes that move."""
    lengths = np.sort(np.hypot(*flow.T))
    moving = lengths[lengths > MAX_STILL_MOTION]
    lengths = moving if MIN_PROBES <= len(moving) < len(lengths) / 2 else lengths
    return float(lengths[3 * len(lengths) // 4])


def _flow(before: Bytes, after: Bytes) -> Floats | None:
    """Lucas-Kanade flow in image diagonals at a grid of probes, NaN where one is lost; None where too many are."""
    if before.shape != after.shape:
        return None
    height, width = before.shape
    start = PROBE_SPACING_PX // 2
    probes = np.mgrid[start:width:PROBE_SPACING_PX, start:height:PROBE_SPACING_PX].reshape(2, -1).T.astype(np.float32)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03
    moved, is_textured, error = cv2.calcOpticalFlowPyrLK(
        before, after, probes, probes.copy(), winSize=(11, 11), criteria=stop
    )
    is_tracked = (is_textured[:, 0] == 1) & (error[:, 0] < MAX_TRACKING_ERROR * before[::4, ::4].std())
    if is_tracked.sum() < max(MIN_PROBES, MIN_TRACKED_SHARE * is_textured.sum()):
        return None
    return np.where(is_tracked[:, None], (moved - probes) / np.hypot(width, height), np.nan)
