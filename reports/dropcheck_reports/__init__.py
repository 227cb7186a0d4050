"""The result record, and every report that derives from it."""
