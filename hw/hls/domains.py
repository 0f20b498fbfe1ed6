"""Finds inputs for which a table is called outside its domain, where the result cannot say so.

A float result is NaN there. Fixed point has no NaN, so the host runs this check beside the hardware. It
follows each value to the results, and so allows a call whose value `np.where` discards.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean, Fixed, Format
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Word, select
from tailrace.cores.limbs import Patterns
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.hw.hls.kernel import Kernel, Node, Variable
from tailrace.hw.hls.lower import Lowered, lower, table_operand


class DomainCheck:
    """For a kernel whose results are kept in those `formats`, by default their own.

    Where there is a `mask`, one of the kernel's results, the others matter only while it is true.
    """

    def __init__(
        self, kernel: Kernel, formats: Sequence[Format | Boolean] = (), mask: Variable | None = None
    ) -> None:
        self._kernel, self._mask = kernel, mask
        self._formats = formats or [result.format for result in kernel.results]
        self._calls = [n for n in kernel.nodes if n.primitive == "table" and not n.detail.clamp]
        self._model: Model | None = None
        self.circuit: Circuit | None = None  # it gives zero for an input that passes
        if self._calls:
            self._build()

    def __bool__(self) -> bool:
        """Whether any input could fail it."""
        return self._model is not None

    def __call__(
        self,
        arguments: Mapping[str, Patterns],
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
        counts: Any = True,
    ) -> None:
        """Raises for the first input that fails, of those that `counts` marks. Shapes are `Model`'s."""
        if self._model is None:
            return
        steps, rows = np.atleast_2d(counts).shape
        calls = self.failures(arguments, parameters, tables, (steps, rows))
        for step, row in np.argwhere((calls > 0) & counts)[:1]:
            node = self._calls[int(calls[step, row]) - 1]
            given = (
                (a, arguments[a.name][step % len(arguments[a.name]), row % arguments[a.name].shape[1]])
                for a in self._kernel.arguments
                if self._kernel.uses(a)
            )
            values = ", ".join(f"{a.name} = {a.format.decode(np.asarray(x)).tolist()}" for a, x in given)
            place = f"{node.origin.file}:{node.origin.line}: " if node.origin.file else ""
            raise InputError(
                f"{place}the table {node.detail!r} is called outside its domain "
                f"for {values}, and fixed point has no NaN; widen the domain, "
                "discard the value with np.where, or ask for the nearer end's with clamp=True"
            )

    def failures(
        self,
        arguments: Mapping[str, Patterns],
        parameters: Mapping[str, Patterns],
        tables: Mapping[str, Patterns],
        shape: tuple[int, int],
    ) -> Patterns:
        """For each step and row, zero if the input passes."""
        if self._model is None:
            return np.zeros(shape, np.uint64)
        held = {name: patterns[np.newaxis, np.newaxis] for name, patterns in parameters.items()}
        return self._model({**arguments, **held}, tables, shape=shape, every_step=True)["call"]

    def failing_call(self, lowered: Lowered) -> Word:
        """In a word graph of the kernel, the number from 1 of a call that fails; or 0."""
        values, none = lowered.values, lowered.graph.word(0)
        # Each is the number of a call, from 1, or else 0: one that spoils the value, or that made it NaN.
        spoiled: dict[Node, Word] = {}
        marked: dict[Node, Word] = {}

        def first(calls: Any) -> Word:
            return reduce(
                lambda a, b: a if b is none else b if a is none else select(a.any(), a, b), calls, none
            )

        def as_fixed(node: Node) -> Word:
            is_nan = values[node].is_nan if isinstance(values[node], Unpacked) else 0
            return first([spoiled[node], select(none | is_nan, marked[node], 0)])

        for node in self._kernel.nodes:
            operands, is_fixed = node.operands, isinstance(node.format, Fixed) and not node.is_boolean
            spoiled[node] = first(map(as_fixed, operands) if is_fixed else (spoiled[x] for x in operands))
            marked[node] = none if is_fixed or node.is_boolean else first(marked[x] for x in operands)
            if node.primitive == "where":
                condition, a, b = operands
                spoiled[node] = first([spoiled[condition], select(values[condition], spoiled[a], spoiled[b])])
                marked[node] = select(values[condition], marked[a], marked[b])
            elif node.primitive in ("and", "or"):
                decides = (
                    values[x].equals(int(node.primitive == "or")) & ~spoiled[x].any() for x in operands
                )
                spoiled[node] = select(reduce(or_, decides), 0, spoiled[node])
            elif node in self._calls:
                x, format = table_operand(self._kernel, node, values)
                is_outside = node.detail.design(format, node.format).is_outside(x)
                found = spoiled if is_fixed else marked
                found[node] = first([found[node], select(is_outside, self._calls.index(node) + 1, 0)])

        call = first(
            as_fixed(node) if isinstance(format, Fixed) else spoiled[node]
            for result, format in zip(self._kernel.results, self._formats, strict=True)
            for node in result.nodes.flat
        )
        return call if self._mask is None else select(values[self._mask.nodes.item()], call, 0)

    def _build(self) -> None:
        call = self.failing_call(lowered := lower(self._kernel))
        if call.constant != 0:
            used = {argument.name for argument in self._kernel.arguments if self._kernel.uses(argument)}
            self.circuit = Circuit(
                graph=lowered.graph,
                arguments=tuple(port for port in lowered.arguments if port.name in used),
                parameters=lowered.parameters,
                results=(Port.of("call", len(self._calls).bit_length(), [call]),),
            )
            self._model = Model(self.circuit)
