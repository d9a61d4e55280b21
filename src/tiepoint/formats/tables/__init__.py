"""Tables of numbers as users save them."""
