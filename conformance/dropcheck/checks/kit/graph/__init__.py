"""What graph checks are written with."""
