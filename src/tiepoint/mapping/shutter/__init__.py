"""Finding a rolling shutter, which is kept only where it earns its place."""
