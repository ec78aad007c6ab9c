"""Turns the `transform` keyword into the library's chains. Start with split.py."""
