"""Streams and buses between engines and the outside."""
