"""Undistorted photos in the layouts that other tools read, and results in a surveyor's coordinates."""
