"""Runs the user's `map`, `filter` and other callbacks. Start with scheduler.py."""
