"""The forms of a routine that the budget chooses among: with and without coprocessors, and split or not."""

from collections import Counter
from collections.abc import Hashable, Sequence

from tailrace.hw.programs.blocks.coprocessor import offload_blocks
from tailrace.hw.programs.coprocessors import EXACT_PASSES, REORDERING_PASSES, Pass
from tailrace.hw.programs.coprocessors.products.offloading import may_hold_product
from tailrace.hw.programs.coprocessors.products.product import product_of
from tailrace.hw.programs.coprocessors.products.sizing import ProductKind
from tailrace.hw.programs.coprocessors.stencils.offload import offload_stencils
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Fold, Routine, Statement
from tailrace.hw.programs.passes.sweeps import interchange_sweeps
from tailrace.hw.programs.split.distribution import is_deep
from tailrace.hw.programs.split.rewrite import split
from tailrace.hw.programs.split.sums import by_rows, is_exact


def forms_of(routine: Routine, devices: int, *, reproducible: bool) -> list[Routine]:
    """The plainest first. If it is `reproducible`, all give the same bits, for any number of devices."""
    return list(map(offload_blocks, _forms(routine, devices, reproducible)))


def _forms(routine: Routine, devices: int, reproducible: bool) -> list[Routine]:
    routine = by_rows(routine) if reproducible else routine
    if devices > 1:
        # The other exact passes keep arrays on chip, where the router cannot reach them.
        whole = _optional([routine], [offload_stencils])
        forms = [new for old in whole for new in _splits(old, devices, reproducible)]
        if forms:
            return list(map(_reordered, forms)) if reproducible else _optional(forms, REORDERING_PASSES)
    forms = [_reordered(routine)] if reproducible else _optional([routine], REORDERING_PASSES)
    return _optional(forms, [*EXACT_PASSES, interchange_sweeps])


def _optional(forms: list[Routine], passes: Sequence[Pass]) -> list[Routine]:
    """The forms, and what each is after each choice of those passes that changes it."""
    for offload in passes:
        forms = forms + [new for old in forms if (new := offload(old)) is not old]
    return forms


def _reordered(routine: Routine) -> Routine:
    for offload in REORDERING_PASSES:
        routine = offload(routine)
    return routine


def _splits(routine: Routine, devices: int, reproducible: bool) -> list[Routine]:
    """With only products and the like shared, which takes fewer exchanges, and with all that can be."""

    def keeps_bits(statement: Statement) -> bool:
        return not (reproducible and isinstance(statement, Fold)) or is_exact(statement)

    def shared(is_frugal: bool, has_products: bool = True) -> Routine:
        def may_share(statement: Statement) -> bool:
            is_allowed = keeps_bits(statement) and (has_products or not may_hold_product(statement))
            return is_allowed and (is_deep(statement) or not is_frugal)

        new = split(routine, devices, may_share, is_whole=reproducible)
        is_reordered = reproducible and has_products and _products(new) != _products(routine)
        return shared(is_frugal, has_products=False) if is_reordered else new

    forms = {form.partition and form.partition.shared: form for form in (shared(True), shared(False))}
    return [form for form in forms.values() if form.partition]


def _products(routine: Routine) -> Counter[Hashable]:
    """The lines that the product coprocessor takes, and whether it keeps the order of their sums."""
    calls = (x for x in walk(_reordered(routine).body) if isinstance(x, Offload))
    products = (call for call in calls if isinstance(call.kind, ProductKind))
    return Counter((call.origin, product_of(call).recurrence.is_ordered) for call in products)
