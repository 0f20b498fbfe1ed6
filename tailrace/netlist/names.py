"""Identifiers that Verilog, SystemVerilog and Verilator's C++ all accept."""

import re
from collections import Counter
from collections.abc import Iterable

from tailrace.cores.errors import InputError

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LONGEST = 100  # characters; Verilator replaces names of over 127 by a hash

# IEEE 1800-2023, which includes all of Verilog's, then those that Icarus adds.
_VERILOG_WORDS = """
    accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin
    bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking
    cmos config const constraint context continue cover covergroup coverpoint cross deassign default defparam
    design disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction
    endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram endproperty endsequence
    endspecify endtable endtask enum event eventually expect export extends extern final first_match for force
    foreach forever fork forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins
    illegal_bins implements implies import incdir include initial inout input inside instance int integer
    interconnect interface intersect join join_any join_none large let liblist library local localparam logic
    longint macromodule matches medium modport module nand negedge nettype new nexttime nmos nor
    noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge primitive priority
    program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand
    randc randcase randsequence rcmos real realtime ref reg reject_on release repeat restrict return rnmos
    rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence
    shortint shortreal showcancelled signed small soft solve specify specparam static string strong strong0
    strong1 struct super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time
    timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union unique
    unique0 unsigned until until_with untyped use uwire var vectored virtual void wait wait_order wand weak
    weak0 weak1 while wildcard wire with within wor xnor xor
    bool wone wreal
"""
# Words of C++, SystemC and the package std. Verilator names a C++ member after each port, escaped or not.
_VERILATOR_WORDS = """
    abort alignas alignof and and_eq asm atomic_cancel atomic_commit atomic_noexcept auto bit_vector bitand
    bitor bool break case catch cdecl char char16_t char32_t char8_t class co_await co_return co_yield compl
    complex concept const const_cast const_iterator const_reference consteval constexpr constinit continue
    decltype default delete deque do double dynamic_cast else enum explicit export extern false far float for
    friend goto huge if import inline int interrupt iterator list long mailbox map module mutable namespace
    near new noexcept not not_eq nullptr operator or or_eq override pascal private process protected public
    queue reference reflexpr register reinterpret_cast requires restrict return sc_clock sc_in sc_inout sc_out
    sc_signal semaphore sensitive sensitive_neg sensitive_pos set short signed sizeof stack static
    static_assert static_cast std struct super switch synchronized template this thread_local throw
    transaction_safe transaction_safe_dynamic true try type_info typedef typeid typename uint16_t uint32_t
    uint8_t union unsigned using vector virtual void volatile wchar_t while xor xor_eq
"""
KEYWORDS = frozenset(_VERILOG_WORDS.split())
UNUSABLE = frozenset(_VERILATOR_WORDS.split())


def check_module_name(name: str) -> None:
    if not _PLAIN.fullmatch(name) or len(name) > _LONGEST:
        raise InputError(
            f"{name!r} cannot name a Verilog module; use up to {_LONGEST} ASCII letters, digits and "
            "underscores, and start with a letter"
        )
    if name in KEYWORDS or name in ("mailbox", "process", "semaphore", "std"):
        raise InputError(
            f"{name!r} is a reserved word of Verilog; name the module otherwise, as in {name}_top"
        )


def check_port_name(name: str, module: str) -> None:
    if name in UNUSABLE:
        raise InputError(f"{name!r} cannot name a port, as Verilator reserves it; rename it, as in {name}_")
    if name == module:
        raise InputError(f"the module and one of its ports are both named {name!r}; rename either")


def escaped(port: str) -> str:
    """How Verilog spells a port's name: as an escaped identifier if it is a keyword."""
    return f"\\{port} " if port in KEYWORDS else port


def before_stage(name: str, word: str) -> str:
    """The name with one more word, which goes before a stage's suffix such as `_s3`."""
    return re.sub(r"(_s\d+)?$", rf"_{word}\g<0>", name, count=1)


class Namespace:
    """Hands out plain identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*KEYWORDS, *UNUSABLE, *taken}
        self._uses = Counter[str]()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"_{2,}", "_", re.sub(r"[^A-Za-z0-9_]", "", hint))
        name = stem = stem if _PLAIN.match(stem) else f"n{stem}"
        while name in self._taken:
            self._uses[stem] += 1
            name = before_stage(stem, str(self._uses[stem]))
        self._taken.add(name)
        return name
