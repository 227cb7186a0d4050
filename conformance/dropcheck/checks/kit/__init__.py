"""What checks are written with. Nothing here is a rule."""
