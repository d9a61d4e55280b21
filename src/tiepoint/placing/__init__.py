"""A model's place on the Earth, its error bars, and a new photo's place in it."""
