"""COLMAP models, binary and text."""

PAIR_ID_BASE = 2147483647  # in a database, a pair's ID is this times the smaller image ID, plus the larger
# Left beside a new model, any of these would be read in its place or together with it.
MODEL_FILES = {
    *(stem + suffix for stem in ("cameras", "images", "points3D", "rigs", "frames") for suffix in (".bin", ".txt")),
    "points3D.ply",
}


def model_files(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in sorted(MODEL_FILES)]
