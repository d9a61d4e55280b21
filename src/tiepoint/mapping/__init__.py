"""From matched keypoints to a calibrated scene."""
