import copy
import itertools

from tailrace.tools.carry_luts import copy_carry_luts

A, B, C, SELECT, DIRECT = range(2, 7)


def lut(inputs, table, output):
    pins = {f"I{k}": [bit] for k, bit in enumerate(inputs)}
    return {
        "type": f"LUT{len(inputs)}",
        "parameters": {"INIT": table},
        "port_directions": dict.fromkeys(pins, "input") | {"O": "output"},
        "connections": pins | {"O": [output]},
    }


def value(module, bit, given):
    if isinstance(bit, str) or bit in given:
        return int(given.get(bit, bit))
    (cell,) = (x for x in module["cells"].values() if x["connections"].get("O") == [bit])
    inputs = [bits[0] for pin, bits in cell["connections"].items() if pin != "O"]
    return int(cell["parameters"]["INIT"][~sum(value(module, x, given) << k for k, x in enumerate(inputs))])


def test_each_bit_of_a_chain_gets_luts_of_its_own_with_the_same_values():
    chain = {"type": "CARRY4", "connections": {"S": [SELECT] * 3 + ["0"], "DI": [DIRECT, C, "1", "0"]}}
    before = {
        "cells": {"xor": lut([A, B], "0110", SELECT), "and": lut([A, C], "0010", DIRECT), "chain": chain},
        "ports": {"inputs": {"bits": [A, B, C]}, "also": {"bits": [SELECT]}},
        "netnames": {},
    }
    copy_carry_luts(after := copy.deepcopy(before))
    old, new = (
        [*x["S"], *x["DI"]] for x in (each["cells"]["chain"]["connections"] for each in (before, after))
    )
    assert len(set(new) - set(old)) == 6 and "xor" in after["cells"] and "and" not in after["cells"]
    for bits in itertools.product((0, 1), repeat=3):
        given = dict(zip((A, B, C), bits, strict=True))
        assert [value(after, bit, given) for bit in new] == [value(before, bit, given) for bit in old]
