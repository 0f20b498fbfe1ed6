"""Engines that sum a kernel over pairs of records, on a systolic chain of lanes.

Each lane holds one *target*. *Sources* stream from on-chip memory past every lane, one a cycle. A lane
adds its kernel's terms to its target's sums, and may add a *reaction* to a sum that travels with the
source. A *schedule* on the device says which addresses to stream, so pairs far apart can be left out.

`kernel` traces the function, and `engine` holds the sizes. `core`, `lane` and `sequencer` are its hardware,
`emulator` is its model, and `pattern` joins them. On the host, `jobs` plans the tiles and schedules, with
`neighbours` if there is a cutoff, and `driver` sends `commands`.
"""
