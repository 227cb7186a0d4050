"""All that runs in the process that holds the kernel."""
