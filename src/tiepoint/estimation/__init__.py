"""Losses, priors, Levenberg-Marquardt and RANSAC: each exists once, for every model."""
