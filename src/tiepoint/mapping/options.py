"""The thresholds by which the mapper's stages decide."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MappingOptions:
    """A roughness is how far off observations may be, in their photos' matching tolerances."""

    seed: int = 0
    photos_per_part: int = 500  # with an executor, a larger group is mapped in overlapping parts

    # Start
    pilot_photos: int = 80  # at most, mapped first to calibrate a capture of over twice as many
    max_global_passes: int = 3
    recalibrated_share: float = 0.1  # the change in the angle of view at which the poses are found afresh
    min_explained_share: float = 0.9  # of the matches; with less, models are also grown from single pairs
    few_photos: int = 6  # in a model of no more, a device with several cameras makes that share count for less
    split_discount: float = 0.85
    max_seed_pairs: int = 3
    near_in_order: int = 3  # photos so few apart overlap, if most do
    equal_share: float = 0.998  # of another model's explained matches, with which a model is as good
    global_roughness: tuple[float, ...] = (8.0, 2.0)

    # Grow
    registered_roughness: float = 3.0
    max_growth_rounds: int = 20  # what lies further out is mapped as a model of its own, and merged
    min_rematched_share: float = 0.05  # the gain in matches at which a new calibration is tried on them
    max_rematching_rounds: int = 4

    # Check
    min_triangulated_share: float = 0.1  # of the tracks; with less, the few that seem to have depth are errors
    min_typical_points: int = 75  # in a model's median photo; chance matches can agree on a wrong model with fewer
    parallax_photos: int = 400  # enough to tell whether the camera moved

    # Merge
    merged_roughness: tuple[float, ...] = (32.0, 8.0, 2.0)
    min_pull_ratio: float = 3.0  # in matches, by which another model must outweigh a photo's own to take it
    min_further_photos: int = 3  # in any model but the first: two that fit nothing else are too often a false pair
