"""Tracks, and the points that they give."""
