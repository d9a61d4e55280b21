"""Photos that a rig took together."""
