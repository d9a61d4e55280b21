"""The stages of `reconstruct` in order, resuming them, and what is done with their result."""
