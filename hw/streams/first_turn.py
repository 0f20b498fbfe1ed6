"""Drop a first turn that needs no hardware of its own.

A stage that has not started, or a `y = 0` that becomes an array, gives a machine a state for its first turn.
As a rule that turn does just what the others would, from the registers' initial values.
"""

from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, postorder
from tailrace.hw.streams.machine import Machine, remade


def without_first_turn(machine: Machine) -> Machine:
    """Each choice between the first turn and the later ones that makes no difference is left out."""
    later = {x.current for x in machine.registers if x.initial is FALSE and x.next is TRUE}
    starts = {x.current: x.initial for x in machine.registers if x.initial.constant is not None}

    def at_first(root: Value) -> Value:
        """Without its roundings, which a variable gets only once it is known to be state."""
        for value in postorder([root], starts):
            operands = tuple(starts[x] for x in value.operands)
            starts[value] = operands[0] if value.op == "assign" else remade(value, operands)
        return starts[root]

    def rule(_: Value, value: Value) -> Value:
        if value.op != "select" or value.operands[0] not in later:
            return value
        usual, first = value.operands[1:]
        return usual if at_first(usual) is at_first(first) else value

    return machine.rewritten(rule) if later else machine
