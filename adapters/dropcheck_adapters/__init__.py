"""The built-in adapters: one package per framework, with its known issues beside it."""
