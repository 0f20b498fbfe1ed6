"""An engine that updates every cell of a grid from its neighbours, step after step.

A device's tile, with its halos, streams through a chain of stages, each of which is one time step. That is a
pass. The first pass reads the host and the last writes to it; in between the tile lives in DRAM. Results near
an edge also go over a link as they appear, straight into the neighbour's copy of its halo.

`kernel` traces the update, and `engine` fixes the sizes. `tiling` cuts a grid into tiles, each with a
`header`. `core` is the hardware, made of `walker`, `stage`, `router` and `banks`. `emulator` is its model,
and `forecast` predicts its cycles and area. `pattern` is what users call.
"""
