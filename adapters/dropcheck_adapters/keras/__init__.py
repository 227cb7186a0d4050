"""Keras, on each of its three back ends."""
