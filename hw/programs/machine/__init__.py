"""A program's engine: a sequencer for control flow and scalars, and a pipeline for each loop nest.

One thing runs at a time, so all share one pool of arithmetic units and memory ports.
"""
