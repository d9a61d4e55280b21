"""Rotations, cameras, triangulation and small fixed-size algebra."""
