"""Known issues: matching a failure, the file, and narrowing a new entry."""
