"""Finding poses, globally or photo by photo, and testing them."""
