"""Engines that sum a kernel over pairs of records, on a systolic chain of lanes.

Each lane holds one *target*. *Sources* stream from on-chip memory past every lane, one a cycle, and a lane
adds its kernel's terms to its target's sums. A *schedule* on the device says which addresses to stream, so
pairs far apart can be left out.

In a symmetric engine a lane also adds a *reaction* to a sum that travels with the source. There an address
holds a *cluster* of records, and the lanes form square arrays, in which one cluster meets another in each
cycle. As many lanes then hold fewer targets, which lie closer together and so have fewer sources near them.
Its lanes may also form several *chains*, each with a schedule and a copy of the memory, so that clusters are
smaller still.

`kernel` traces the function, and `engine` holds the sizes. `core`, `lane`, `array` and `sequencer` are its
hardware, `model` gives the same bits from arrays, and `pattern` puts both behind a host's streams. On the
host, `jobs` plans the tiles and each `schedule`, with `neighbours` if there is a cutoff.
"""
