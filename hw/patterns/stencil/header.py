"""The words that open a job: all that a device needs to know of its tile, its neighbours and the steps."""

from dataclasses import astuple, dataclass, fields

from amaranth.lib import data

FIELD_BITS = 32


@dataclass(frozen=True, kw_only=True)
class Header:
    """A job's geometry. The *frame* is the tile with its halos. Columns count words; ranges are half-open.

    A pass walks the frame in strips that fit the line buffers, each from its first row to its last.
    A word's place in its strip's row is its *slot*.
    """

    passes: int
    steps: int  # in each pass but the final one
    final_steps: int

    pitch: int  # from a word's address to that of the one below; the same on every device
    last_row: int
    span: int  # a strip's width
    stride: int  # from a strip's first column to the next one's
    last_origin: int  # the last strip's first column
    sound_from: int  # outside these slots a result has missed neighbours that lie in another strip
    sound_until: int

    # Counts of words in a pass.
    loaded: int  # read from the host or from memory
    fed: int  # those, plus the padding that flushes the line buffers
    lag: int  # that leave the chain before the first result
    stored: int  # the frame
    replies: int  # the tile

    # The tile.
    top: int
    bottom: int
    left: int
    right: int

    # The cells that are updated. The rest are the grid's fixed edge, or lie beyond it.
    free_top: int
    free_bottom: int
    free_left: int
    free_left_lane: int
    free_right: int
    free_right_lane: int

    # The parts of the tile that are a neighbour's halo.
    north_until: int
    south_from: int
    west_from: int
    west_until: int
    east_from: int

    # The offset from a word's address here to its address in that neighbour's frame.
    north_offset: int
    south_offset: int
    west_offset: int
    east_offset: int

    # Across a periodic edge, words are realigned: this many cells of the previous word come first.
    west_borrow: int
    east_borrow: int

    def to_bits(self) -> int:
        """The header as a value of `LAYOUT`. Negative offsets are in two's complement."""
        return sum(value % (1 << FIELD_BITS) << FIELD_BITS * k for k, value in enumerate(astuple(self)))

    @classmethod
    def from_bits(cls, bits: int) -> "Header":
        values = LAYOUT.from_bits(bits % (1 << LAYOUT.size))
        return cls(**{name: values[name] for name in LAYOUT.members})


LAYOUT = data.StructLayout({field.name: FIELD_BITS for field in fields(Header)})
