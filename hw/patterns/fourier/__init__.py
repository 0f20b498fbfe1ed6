"""An engine for sums over Fourier modes: Σ weight × Σ charge × cos 2π(l Δx + m Δy) × cos 2π n Δz.

A wave is the product of one in the plane, its *column* (l, m), and a cosine or sine along z, its *row*. Each
lane holds a column. The points are sorted into *slabs*, in which every row is a cubic through four heights,
so a point costs a lane one cycle in each direction, however many rows there are:

    gather     each point adds charge × column × its share of each height to the slab's moments
    analyse    after a slab, each row adds moments × its value at the heights to the lane's spectrum
    weigh      the spectrum is multiplied by the modes' weights
    synthesise before a slab, the rows turn the spectrum into moments
    scatter    each point gets moments × shares × column, summed along the chain

`arithmetic` has the circuits, and `engine` the sizes and the instructions. `core`, `walker` and `lane` are
the hardware, `model` gives the same bits from arrays, and `pattern` joins them. On the host, `transform`
sorts and scales, and `jobs` writes the instructions.
"""
