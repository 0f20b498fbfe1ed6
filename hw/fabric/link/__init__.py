"""Streams between devices. docs/links.md has the protocol.

From the cable up: `reliable` delivers frames whole and in order; `port` shares them among channels, each with
its own credits; `relay` forwards over several hops; `packing` turns elements into words; `links` joins them.
"""
