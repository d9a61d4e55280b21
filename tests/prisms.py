"""Photos of a textured prism, whose faces may repeat, before a plain or a still background."""

import cv2
import numpy as np
from photographs import distances_after_similarity
from PIL import Image

import tiepoint as tp
from tiepoint.demo.captures import looking_at
from tiepoint.geometry.pose import centres_of

CAMERA = tp.Camera("SIMPLE_PINHOLE", 560, 420, [640, 280, 210])
SKIN_PX = 200


def texture(seed, width=SKIN_PX, height=SKIN_PX):
    rng = np.random.default_rng(seed)
    grains = (
        cv2.resize(rng.normal(size=(height // side, width // side)), (width, height), interpolation=cv2.INTER_CUBIC)
        for side in (4, 9, 20)
    )
    return (128 + 30 * sum(grains)).clip(0, 255).astype(np.uint8)


def ring(count, step_deg):
    angles = np.radians(step_deg * np.arange(count))
    return looking_at(
        np.column_stack([4 * np.cos(angles), 4 * np.sin(angles), np.full(count, 0.8)]), np.zeros((count, 3))
    )


def picture(skins, pose, background=None):
    """The prism is convex, so the faces that look at the camera hide nothing of each other."""
    canvas = np.full((CAMERA.height, CAMERA.width), 200, np.uint8) if background is None else background.copy()
    turns = 2 * np.pi * np.arange(len(skins) + 1) / len(skins)
    rim = np.column_stack([np.cos(turns), np.sin(turns)])
    square = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * SKIN_PX - 0.5
    for left, right, skin in zip(rim, rim[1:], skins, strict=False):
        if (left + right) @ (centres_of(pose)[:2] - left) > 0.1:
            corners = np.array([[*left, 0.6], [*right, 0.6], [*right, -0.6], [*left, -0.6]])
            pixels = np.float32(CAMERA.project(corners @ pose[:, :3].T + pose[:, 3]) - 0.5)
            warp = cv2.getPerspectiveTransform(square, pixels)
            cv2.warpPerspective(skin, warp, canvas.shape[::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)
    return cv2.GaussianBlur(canvas, (0, 0), 0.6)


def write(folder, pictures):
    folder.mkdir()
    for number, each in enumerate(pictures):
        Image.fromarray(each).save(folder / f"{number:03d}.jpg", quality=92)
    return folder


def errors(scene, poses):
    return distances_after_similarity(scene.centres, centres_of(poses)[[int(name[:-4]) for name in scene.names]])
