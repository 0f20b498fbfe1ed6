"""Engines that add state around a user's kernel."""
