"""A coprocessor for time loops of stencil sweeps.

The grid streams through a chain of time steps, a word of several cells a cycle. That is a *pass*. Each step
has line buffers, so that a pass reads and writes each cell once.

`offload` is the compiler's pass. It takes a loop apart (`layouts`, `loops`), reads its sweeps (`sweeps`,
`offsets`) and levels them (`stages`) into the normal `form`. `coprocessor` offers sizes, with their cost.
For one size, `chains` picks how each step is built, `tiling` cuts the grid and `plan` decides the rest.
`engine` is the hardware: a chain of `step`s, whose arithmetic is in `lanes` and `flags`, between a reader and
a writer with their `counters`. `tables` fills loadable tables, and `strips` gives a device its rows.
"""
