"""The reference system that results are wanted in: whether they can be taken there, and how well."""

import math
from dataclasses import dataclass

from tiepoint.arrays import Floats
from tiepoint.errors import InputError
from tiepoint.geometry.geodesy import LocalFrame
from tiepoint.geometry.reference_systems import Transformation, height_datum, reference_system, remedy, share_a_datum

USUAL_GPS_ACCURACY_M, USUAL_CONTROL_ACCURACY_M = 3.0, 0.05
SIGMAS_PER_STATED_ACCURACY = 2.0  # PROJ's figure for a transformation is nearer to a bound than to a sigma


@dataclass(frozen=True)
class Destination:
    frame: LocalFrame
    transformation: Transformation  # to the system, less any claim about heights that is not kept
    accuracy_m: float  # horizontally: the survey's and the transformation's together
    warnings: list[str]

    @staticmethod
    def of(crs: str, frame: LocalFrame, control_crs: str | None, survey_accuracy_m: float | None) -> "Destination":
        """For a model placed by control points in `control_crs`, or else by GPS.

        Refuses a transformation that is worse than the survey where a better one can be had, or that has no bound.
        """
        system, source = reference_system(crs), reference_system(control_crs or "EPSG:4326")
        own_m = survey_accuracy_m or (USUAL_CONTROL_ACCURACY_M if control_crs else USUAL_GPS_ACCURACY_M)
        warnings = []
        if (datum := height_datum(system)) and datum != height_datum(source):
            held = f"those of {'the control points' if control_crs else 'the GPS tags'}"
            system = system if system.is_geocentric else system.to_2d()
            unit = "metre" if system.is_geographic else system.axis_info[0].unit_name
            warnings.append(f"Heights in {crs} are {held}, by the {unit}, and were not converted to {datum}.")
        legs = [Transformation.at(frame.latitude_deg, frame.longitude_deg, each) for each in (system, source)]
        # Within one datum, the way out undoes whatever error the way in made.
        added_m = 0.0 if share_a_datum(system, source) else math.hypot(*(leg.accuracy_m for leg in legs))
        grids = sorted({grid for leg in legs for grid in leg.missing_grids})
        if math.isinf(added_m):
            raise InputError(f"PROJ does not know how to reach the datum of {crs} at this site. {remedy(grids)}")
        if grids and added_m > SIGMAS_PER_STATED_ACCURACY * own_m:
            raise InputError(
                f"The transformation to {crs} is good to {added_m:.2g} m only, and the survey to {own_m:.2g} m. "
                + remedy(grids)
            )
        accuracy_m = math.hypot(own_m, added_m)
        if added_m > own_m or (added_m and grids):
            warnings.append(
                f"Positions in {crs} are good to {accuracy_m:.2g} m, as the transformation to its datum is good to "
                f"{added_m:.2g} m. {remedy(grids) if grids else 'Control points in that system would avoid it.'}"
            )
        return Destination(frame, legs[0], accuracy_m, warnings)

    def coordinates_of(self, points: Floats) -> Floats:
        """Easting or longitude first."""
        return self.transformation.from_geodetic(self.frame.to_geodetic(points))
