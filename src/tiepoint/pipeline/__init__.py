"""The stages of `reconstruct` in order, resuming them, what is done with their result, and the demo."""
