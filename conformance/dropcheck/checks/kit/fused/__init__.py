"""What the checks of fused ops are written with."""
