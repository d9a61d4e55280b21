"""`python -m tiepoint`."""

from tiepoint.cli import main

main()
