"""The potential of a Gaussian sheet of charge q at the distance z, up to constants: Ewald's k=0 term.

tailrace verilog examples/slab.py:slab -o build
tailrace sim examples/slab.py:slab
tailrace synth examples/slab.py:slab
python examples/slab.py
"""

import numpy as np
from scipy.special import erf

import tailrace as tr


def slab(z, q):
    return q * (np.exp(-z * z) + np.sqrt(np.pi) * z * erf(z))


if __name__ == "__main__":
    pipe = tr.compile(slab, format="e8m31", part="xcvu9p", mhz=300)
    z, q = np.linspace(0, 6, 1000), 0.5
    simulated = tr.simulate(pipe, z, q)
    print(pipe)
    print("the Verilog equals the model:", np.array_equal(simulated, pipe.model(z, q)))
    print(f"largest relative error against NumPy: {np.max(abs(simulated / slab(z, q) - 1)):.1e}")
