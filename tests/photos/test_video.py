import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
from photographs import write_video
from PIL import Image

from tiepoint.photos.video import save_keyframes
from tiepoint.progress import silent

pytestmark = pytest.mark.filterwarnings("error")
WALL = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 200, 3), np.uint8), None, fx=6, fy=6)


def pan(offsets):
    """Frames whose diagonal is 400 pixels."""
    return [WALL[:, offset : offset + 320].copy() for offset in offsets]


def keyframes(video):
    save_keyframes(video, folder := video.with_suffix(""), silent)
    return np.array(sorted(int(path.stem) for path in folder.iterdir()))


def test_keyframes_follow_motion_and_not_time(tmp_path):
    shaking = 100 + np.resize([0, 2, -1, 1], 60)
    offsets = np.r_[0:100:1, shaking, 100:400:10]
    write_video(tmp_path / "a.mp4", pan(offsets))
    chosen = offsets[keyframes(tmp_path / "a.mp4")]
    assert chosen[0] == 0 and chosen[-1] >= 370
    assert np.diff(chosen).min() >= 10 and np.diff(chosen).max() <= 25


def test_sharp_frames_are_preferred(tmp_path):
    frames = [cv2.blur(frame, (5, 5)) if number % 4 else frame for number, frame in enumerate(pan(range(0, 240, 2)))]
    write_video(tmp_path / "a.mp4", frames)
    assert len(chosen := keyframes(tmp_path / "a.mp4")) >= 10
    assert (chosen[:-1] % 4 == 0).all()  # the last covers the film's end, where no frame is sharp


def test_every_frame_of_a_fast_pan_is_kept(tmp_path):
    write_video(tmp_path / "a.mp4", pan(range(0, 800, 100)))
    assert keyframes(tmp_path / "a.mp4").tolist() == list(range(8))


@pytest.mark.parametrize(("noise", "shading"), [(2, 0), (6, 0), (3, 80)])
def test_noise_is_neither_a_view_nor_motion(tmp_path, rng, noise, shading):
    wall = np.tile(np.linspace(120, 120 + shading, 320)[:, None], (240, 1, 3))
    with_poster = wall.copy()
    with_poster[60:140, 100:180] = WALL[:80, :80]
    for name, view, counts in ("blank.mp4", wall, [0]), ("still.mp4", with_poster, [1, 2, 3]):  # the codec flickers
        frames = [(view + rng.normal(0, noise, (240, 320, 1))).clip(0, 255).astype(np.uint8) for _ in range(40)]
        write_video(tmp_path / name, frames)
        assert len(keyframes(tmp_path / name)) in counts


def test_a_dim_video_has_the_keyframes_of_a_bright_one(tmp_path):
    write_video(tmp_path / "a.mp4", [frame // 10 for frame in pan(range(0, 200, 2))])
    assert 8 <= len(keyframes(tmp_path / "a.mp4")) <= 17


def test_the_rotation_tag_is_honoured(tmp_path):
    write_video(video := tmp_path / "a.mp4", frames := pan(range(0, 60, 4)))
    content = bytearray(video.read_bytes())
    # The track header's matrix (ISO 14496-12), set to a quarter turn clockwise as a phone held upright writes it.
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -(1 << 16), 0)
    video.write_bytes(content)
    keyframes(video)
    assert np.abs(np.rot90(frames[0], -1) - np.asarray(Image.open(tmp_path / "a" / "000000.jpg"), float)).mean() < 12


def test_damaged_frames_are_survived(tmp_path):
    write_video(video := tmp_path / "a.mp4", pan(range(0, 600, 5)))
    content = bytearray(video.read_bytes())
    start, size = len(content) // 3, len(content) // 15
    content[start : start + size] = bytes(size)
    video.write_bytes(content)
    chosen = keyframes(video)
    assert chosen[-1] >= 110 and np.diff(chosen).max() <= 20


def test_a_file_that_is_no_video_gets_one_line(tmp_path):
    """In a process of its own, as FFmpeg reads its log level once."""
    (tmp_path / "a.mp4").write_text("notes")
    command = [sys.executable, "-m", "tiepoint", "reconstruct", tmp_path / "a.mp4", tmp_path / "out"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and "not a video" in ended.stderr and ended.stderr.count("\n") == 1
