"""Focal lengths, which photos share a camera, and which lens terms it has."""
