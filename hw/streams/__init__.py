"""Generators as hardware, and kernels that share their operators over several cycles.

A generator goes through the programs' front end (`translate`), becomes a state machine whose turn takes one
input (`turns`), loses the bits and multiplexers that it does not need (`integers`, `arrays`), and takes its
formats (`quantize`). That is what the `model` runs, and what `plan` schedules and `core` builds.
"""
