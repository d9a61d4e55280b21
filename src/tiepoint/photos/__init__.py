"""Finding and decoding photos, their EXIF, masks and video."""
