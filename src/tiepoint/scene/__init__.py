"""The Scene, what is done to one, and the correspondences that one is made from."""
