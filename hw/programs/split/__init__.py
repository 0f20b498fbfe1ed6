"""Split a routine over a ring of devices, which all run the same hardware on the same addresses.

Control flow and scalars are replicated. A large array is *distributed*: each device owns a slab of its rows,
and computes what is stored there. Before a statement reads rows that the device does not own, the routers
exchange halos or gather the array.

`shapes` finds the arrays whose shapes follow from the inputs, and `distribution` chooses their slabs.
`sharing` says how each statement is shared and what it reads, and `rewrite` makes the new routine, with the
statements of `transfers`. `partition` is the host's side: each device's registers, and the gathered results.
"""
