"""The word graph: integer operations without registers, and its way to a model and to a pipeline.

`word` builds a graph and `circuit` gives it ports. `model` runs a circuit on arrays. `mapping`
rewrites it for a part, `netlist` resolves it into cells, `schedule` gives each cell a stage, and
`datapath` emits the result as Amaranth.
"""
