"""The example programs: how fast they compile, how fast their models run, and their pictures."""

import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import tailrace as tr
from benchmarks.plots import picture
from benchmarks.support import heading, row

FOLDER = Path(__file__).parents[1] / "examples"
Example = dict[str, Any]
Model = Callable[..., Any]


def _potential(axes: Axes, example: Example, model: Model) -> None:
    x, _ = model(*example["arguments"]())
    axes.contourf(x.reshape(128, 128), np.linspace(-0.4, 0.4, 25), cmap="RdBu_r", extend="both")
    axes.set(aspect="equal", xticks=[], yticks=[], title="Potential")


def _attractor(axes: Axes, example: Example, model: Model) -> None:
    x, _, z = model(*example["arguments"]())
    axes.plot(x, z, ".", markersize=1.5, label="after 10,000 steps")
    axes.plot(1, 20, "o", label="at the start")
    axes.set(xlabel="x", ylabel="z", ylim=(0, 62))
    axes.legend(loc="upper center", ncols=2, columnspacing=0.5, handletextpad=0)


def _wake(axes: Axes, example: Example, model: Model) -> None:
    arguments = example["arguments"]()
    ux, uy = model(*arguments)
    vorticity = np.ma.array(np.gradient(uy, axis=0) - np.gradient(ux, axis=1), mask=arguments[1])
    axes.imshow(vorticity.T, cmap="RdBu_r", vmin=-0.02, vmax=0.02, origin="lower")
    axes.set(xticks=[], yticks=[], facecolor="0.3", title="Vorticity")


def _temperature(axes: Axes, example: Example, model: Model) -> None:
    start = example["arguments"]()[0][:, :, 32].T
    image = axes.imshow(model(*example["arguments"]())[:, :, 32].T, cmap="inferno", origin="lower")
    axes.contour(start, [50], colors="white", linewidths=0.6)
    axes.set(xticks=[], yticks=[], title="The middle plane, and the hot spots at first")
    axes.figure.colorbar(image, label="temperature")


def _energies(axes: Axes, example: Example, model: Model) -> None:
    kinetic, potential = model(*example["arguments"]()).T / 256
    for name, energy in {"kinetic": kinetic, "total": kinetic + potential, "potential": potential}.items():
        axes.plot(energy, marker="", label=name)
    axes.set(xlabel="step", ylabel="energy of an atom")
    axes.legend(loc=(0.02, 0.52), ncols=3, columnspacing=1, handlelength=1)


def _prices(axes: Axes, example: Example, model: Model) -> None:
    strikes = example["arguments"]()[2]
    axes.plot(strikes, example["asian_call"](*example["arguments"]())[0], marker="", label="NumPy")
    axes.plot(strikes, model(*example["arguments"]())[0], "o", label="tailrace")
    axes.set(xlabel="strike", ylabel="price")
    axes.legend()


def _signal(axes: Axes, example: Example, model: Model) -> None:
    arguments, shown = example["arguments"](), np.s_[0, :600]
    milliseconds = np.arange(600) / 4.096
    axes.plot(milliseconds, arguments[0][shown], marker="", color="0.75", linewidth=0.5, label="before")
    axes.plot(milliseconds, model(*arguments)[shown], marker="", label="after")
    axes.set(xlabel="milliseconds", ylim=(-8, 11))
    axes.legend(loc="upper center", ncols=2)


def _classes(axes: Axes, example: Example, model: Model) -> None:
    colours = np.array([[0.12, 0.37, 0.66], [0.82, 0.38, 0.06], [0.23, 0.6, 0.36]])
    shades = 0.6 + 0.39 * model(*example["arguments"]()) @ colours
    axes.imshow(shades.reshape(128, 128, 3), extent=(-1, 1, -1, 1), origin="lower")
    points, arm = example["spirals"]()
    axes.scatter(*points.T, 3, colours[arm], marker="o")
    axes.set(xticks=[], yticks=[], title="Probabilities, and the training points")


EXAMPLES = {
    "conjugate_gradient": ("conjugate_gradient", _potential),
    "lorenz": ("lorenz", _attractor),
    "lattice_boltzmann": ("channel", _wake),
    "heat": ("heat", _temperature),
    "molecular_dynamics": ("dynamics", _energies),
    "option_price": ("asian_call", _prices),
    "spectral_filter": ("band_pass", _signal),
    "neural_network": ("classify", _classes),
}


def _seconds(function: Model, *arguments: Any) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def _recurrence(a: Any) -> Any:
    x = a.ravel()
    for i in range(1, len(x)):
        x[i] = x[i] - 0.5 * x[i - 1]
    return x


SIDE = 1000
WORK: dict[str, tuple[Model, int]] = {
    "`2 * a + a * a`": (lambda a: 2 * a + a * a, 3 * SIDE**2),
    "`a @ a`": (lambda a: a @ a, 2 * SIDE**3),
    "`x[i] = x[i] - 0.5 * x[i - 1]`": (_recurrence, 2 * SIDE**2),
    "`np.exp(a)`": (lambda a: np.exp(a), SIDE**2),
    "`np.sin(a)`": (lambda a: np.sin(a), SIDE**2),
}


def rates() -> None:
    """Print the model's millions of operations a second, with the copying in and out."""
    heading("work", ["binary32", "binary64"])
    for name, (function, operations) in WORK.items():
        found = []
        for dtype in (np.float32, np.float64):
            a = np.random.default_rng(0).random((SIDE, SIDE), dtype)
            model = tr.program(function, a).model
            model(a[:2, :2].copy())  # which compiles it
            found.append(round(operations / np.median([_seconds(model, a) for _ in range(3)]) / 1e6))
        row(name, *found)


def main() -> None:
    examples()
    rates()


def examples() -> None:
    """Print the processor seconds that each step takes, and draw what each model gives."""
    heading("example", ["`tr.program`", "first `model`", "next `model`", "NumPy"])
    for name, (function, draw) in EXAMPLES.items():
        example = runpy.run_path(str(FOLDER / f"{name}.py"))
        start = time.process_time()
        program = tr.program(example[function], *example["arguments"]())
        compiling = time.process_time() - start
        runs = [
            _seconds(f, *example["arguments"]()) for f in (program.model, program.model, example[function])
        ]
        row(name, *(f"{seconds:.2f} s" for seconds in (compiling, *runs)))
        with picture(name.replace("_", "-")) as axes:
            draw(axes, example, program.model)
