"""A cross-framework conformance suite for dropout."""
