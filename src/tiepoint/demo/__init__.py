"""Jobs that need no input: a rendered world, its reconstruction beside the truth, and filling the kernel cache."""
