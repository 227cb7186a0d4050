"""cuDNN's own dropout, with no framework in between."""
