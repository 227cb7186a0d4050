"""What a check feeds a target: cases, the tensors made from them, and how many of each."""
