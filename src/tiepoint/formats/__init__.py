"""The files that tiepoint reads and writes."""
