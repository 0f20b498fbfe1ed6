"""Calls of what `tr.reduce`, `tr.scan` and `tr.all_pairs` give, with their sums that no order changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean, Fixed
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.lower import to_circuit
from tailrace.hw.hls.trace import trace
from tailrace.hw.patterns.accumulating import ENDS, SPARE_BITS, VALID, Accumulating
from tailrace.hw.patterns.all_pairs import AllPairs
from tailrace.hw.patterns.guarded import GuardedSum
from tailrace.hw.patterns.pairs.kernel import ROLES
from tailrace.hw.patterns.reduce import Reduction
from tailrace.hw.patterns.summed import Summed
from tailrace.hw.patterns.sums import FloatSum
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.hardware.pair_engine import block_of, call_engine
from tailrace.hw.programs.front.hardware.ports import Call, Results, Words, evaluate
from tailrace.hw.programs.front.objects import Shape, is_static
from tailrace.hw.programs.front.registry import CALLABLES
from tailrace.hw.programs.ir.statements import If
from tailrace.hw.programs.ir.states import Stepper
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, select


class _Sums:
    """The running sums of a pattern, as variables of a loop."""

    def __init__(self, b: Builder, pattern: Accumulating) -> None:
        self._b, self._pattern, self._stepper = b, pattern, Stepper(pattern.circuit)
        self.variables = [("sum", type, FALSE) for type in self._stepper.states]
        self.results = [replace(result, format=sum.format) for _, result, sum in pattern.sums]

    def added(self, state: Sequence[Value], words: Words, counts: Value = TRUE) -> list[Value]:
        """The state after a term."""
        return self._stepper.update(self._prepared(words, counts), state)

    def rounded(self, state: Sequence[Value], words: Words | None = None) -> list[Value]:
        """The sums so far, with one more term if it is given."""
        circuit = self._pattern.circuit
        nothing = {port.name: [FALSE] * port.words.size for port in circuit.arguments + circuit.parameters}
        patterns = self._stepper.results(self._prepared(words or nothing, TRUE if words else FALSE), state)
        sums = [sum for _, result, sum in self._pattern.sums for _ in result.nodes.flat]
        for pattern, sum in zip(patterns, sums, strict=True):
            if isinstance(sum, GuardedSum):
                message = f"a sum depends on bits below the window of {sum.window}; give a wider window="
                self._b.check(~pattern.equals(sum.doubtful), InputError, message)
        return patterns

    def _prepared(self, words: Words, counts: Value) -> list[Value]:
        return self._stepper.prepare(words | {VALID: [counts], ENDS: [FALSE]})


def _accumulating(b: Builder, pattern: Accumulating, /, *args: Any, **kwargs: Any) -> Any:
    kernel, sums = pattern.kernel, _Sums(b, pattern)
    call = Call(b, pattern, {argument.name: argument for argument in kernel.arguments}, args, kwargs)
    outer, (length,) = call.shape[:-1], call.shape[-1:] or (TRUE,)
    shape = call.shape if pattern.answers_every_word else outer
    results = Results(b, sums.results, shape, is_tuple=kernel.returns_tuple)

    def batch(at: Shape) -> None:
        def term(index: Value, state: Sequence[Value]) -> list[Value]:
            place = (*at, index)[: len(call.shape)]
            call.check_domains(words := call.read(place) | call.parameters)
            if pattern.answers_every_word:
                results.write(place, sums.rounded(state, words))
            return sums.added(state, words)

        state = b.loop(length, term, sums.variables)
        if not pattern.answers_every_word:
            results.write(at, sums.rounded(state))

    b.nest(outer, batch)
    return results.returned()


def _all_pairs(b: Builder, engine: AllPairs, /, *args: Any, **kwargs: Any) -> Any:
    """On its engine if it has one here, and the records fit that; or else every pair in turn.

    The loop meets each pair of a symmetric kernel twice, once for each of its two terms.
    """
    pair, circuit = engine.pair, to_circuit(engine.pair.with_mask)
    fields = {name: replace(field, name=name) for name, field in pair.fields["source"].items()}
    call = Call(b, engine, fields, args, kwargs)
    if len(call.shape) != 1:
        raise CompileError(f"{engine.name} takes one list of records, with a row for each")
    if pair.mask:  # the model refuses a minimum image that differs from the box
        known = {name: value for name, value in kwargs.items() if name not in fields and is_static(value)}
        engine.model(**engine.example(np.random.default_rng(0))[1] | known)
    kinds = [_Sums(b, _sum_of_terms(engine, summed)) for summed in engine.own]
    each = [kind for kind, summed in zip(kinds, engine.own, strict=True) for _ in summed.result.nodes.flat]
    variables = [
        replace(x.result, format=kind.results[0].format) for x, kind in zip(engine.own, kinds, strict=True)
    ]
    is_tuple = pair.kernel.returns_tuple and not engine.reaction
    results = Results(b, variables, call.shape, is_tuple=is_tuple)

    def parts(state: Sequence[Value]) -> list[list[Value]]:
        rest = iter(state)
        return [[next(rest) for _ in sums.variables] for sums in each]

    def target(at: Shape) -> None:
        def source(index: Value, state: Sequence[Value]) -> list[Value]:
            reacts = index < at[0] if engine.reaction else FALSE
            records = call.read((select(reacts, index, at[0]),)), call.read((select(reacts, at[0], index),))
            words = {
                pair.fields[role][name].name: own[name]
                for role, own in zip(ROLES, records, strict=True)
                for name in fields
            }
            terms = evaluate(circuit, words | call.parameters)
            counts = (TRUE if engine.pairing == "all" else ~index.equals(at[0])) & (
                terms.pop() if pair.mask else 1
            )
            call.check_domains(words, counts)
            if engine.reaction:
                terms = [
                    select(reacts, *both) for both in zip(terms[len(each) :], terms[: len(each)], strict=True)
                ]
            added = zip(each, parts(state), terms, strict=True)
            return [x for sums, own, term in added for x in sums.added(own, {"term": [term]}, counts)]

        state = b.loop(call.shape[0], source, [variable for sums in each for variable in sums.variables])
        results.write(
            at, [x for sums, own in zip(each, parts(state), strict=True) for x in sums.rounded(own)]
        )

    if block := block_of(engine):
        fits = (call.shape[0] > 0) & (call.shape[0] <= block.capacity)
        with b.inside("branch", fits) as on_engine:
            call_engine(b, block, call, results)
        with b.inside("branch", ~fits) as in_turn:
            b.nest(call.shape, target)
        b.emit(If, fits, tuple(on_engine.statements), tuple(in_turn.statements))
    else:
        b.nest(call.shape, target)
    return results.returned()


def _sum_of_terms(engine: AllPairs, summed: Summed) -> Reduction:
    """Its window is as wide as that of `tr.reduce`, since a program makes no second pass."""
    result: Variable = summed.result
    format = Fixed(1, 0, signed=False) if isinstance(result.format, Boolean) else result.format
    sum = summed.sum
    window = max(sum.window, sum.format.precision + SPARE_BITS) if isinstance(sum, FloatSum) else None
    return Reduction(trace(lambda term: term, format=format), engine.timing, None, window)


CALLABLES.update({Accumulating: _accumulating, AllPairs: _all_pairs})
