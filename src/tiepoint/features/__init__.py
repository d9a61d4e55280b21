"""Detecting and describing keypoints, choosing pairs of photos, and matching them."""
