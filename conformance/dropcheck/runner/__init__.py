"""All that runs in the parent process, which never loads a kernel."""
