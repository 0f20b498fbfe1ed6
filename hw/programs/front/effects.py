"""Which of its inputs a routine may write to."""

from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Block, If, Loop, Store
from tailrace.hw.programs.ir.values import Line, Value


def written(body: Block) -> dict[Value, Line | None]:
    """Each address that a store may reach, through any choice of control flow, with the line of one."""
    sources: dict[Value, tuple[Value, ...]] = {}
    pending: list[tuple[Value, Line | None]] = []
    for statement in walk(body):
        match statement:
            case Store():
                pending.append((statement.array.memory, statement.origin))
            case If():
                sources.update({x.result: (x.if_true, x.if_false) for x in statement.merges})
            case Loop():
                for x in statement.carried:
                    sources[x.current] = sources[x.final] = (x.initial, x.next)
    found: dict[Value, Line | None] = {}
    while pending:
        memory, line = pending.pop()
        if memory not in found:
            found[memory] = line
            pending += [(source, line) for source in sources.get(memory, ())]
    return found
