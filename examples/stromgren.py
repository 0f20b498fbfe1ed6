"""A star ionises the hydrogen around it: test 1 of Iliev et al., "Cosmological radiative transfer codes
comparison project I", with the photons of recombination followed as a diffuse field. Units are cgs.

It draws stromgren.png, and needs tailrace[plot].
"""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import tailrace as tr

KPC, MYR = 3.0857e21, 3.15576e13
PHOTONS, DENSITY, BOX = 5e48, 1e-3, 13.2 * KPC  # the star is in the middle
SIGMA = 6.3e-18  # at 13.6 eV
ALPHA_A, ALPHA_B = 4.18e-13, 2.59e-13  # recombination at 1e4 K: to any level, and to all but the lowest
AGES = np.r_[np.geomspace(0.1, 100, 16), 150:501:50] * MYR


def grow(mean_intensity, cells=40):
    """The ionised fraction x at each of the ages, by implicit steps of dx/dt = rate (1 - x) - alpha n x²."""
    dx, offsets = BOX / cells, np.indices((cells,) * 3) + 0.5 - cells / 2
    distance = np.linalg.norm(offsets, axis=0) * dx
    chord = distance / np.abs(offsets).max(axis=0)  # of the star's ray through each cell
    x, diffuse = np.full(distance.shape, 1.2e-3), 0
    for dt in np.diff(AGES, prepend=0):
        before = x
        for sweep in range(5):  # each moves the front by a cell at most
            kappa = SIGMA * DENSITY * (1 - x)
            direct = mean_intensity(kappa, dx=dx, nside=1, positions=[BOX / 2] * 3, luminosities=PHOTONS)
            if sweep == 2:  # the diffuse field is weak, and once a step is enough
                emissivity = (ALPHA_A - ALPHA_B) * (DENSITY * x) ** 2 / (4 * np.pi)
                diffuse = mean_intensity(kappa, emissivity / kappa, dx=dx, nside=2)
            # To conserve photons, share those that enter a cell's shell and do not leave it among its atoms.
            entering = direct * np.exp(kappa * chord / 2) / (1 + (chord / distance) ** 2 / 12)
            for _ in range(8):
                depth = SIGMA * DENSITY * (1 - x) * chord
                rate = 4 * np.pi * SIGMA * (diffuse - entering * np.expm1(-depth) / depth)
                a, b, c = ALPHA_A * DENSITY * dt, 1 + rate * dt, before + rate * dt
                x = 2 * c / (b + np.sqrt(b * b + 4 * a * c))  # the root of a x² + b x = c
        yield x


def front(x):
    """The radius of a sphere that holds the ionised gas."""
    return BOX * np.cbrt(3 * x.mean() / (4 * np.pi))


def formula(age):
    """The radius of a sharp front."""
    return np.cbrt(3 * PHOTONS / (4 * np.pi * ALPHA_B * DENSITY**2) * -np.expm1(-age * ALPHA_B * DENSITY))


def draw(history, path):
    figure = Figure(figsize=(10, 2.7), layout="compressed")
    *slices, growth = figure.subplots(1, 4)
    for axes, age in zip(slices, (10, 100, 500), strict=True):
        x = history[np.abs(AGES - age * MYR).argmin()]
        extent = np.array([-1, 1, -1, 1]) * BOX / 2 / KPC
        image = axes.imshow(1 - x[len(x) // 2], norm=LogNorm(1e-4, 1), cmap="inferno_r", extent=extent)
        circle = formula(age * MYR) / KPC * np.exp(2j * np.linspace(0, np.pi))
        axes.plot(circle.real, circle.imag, "w--", linewidth=1)
        axes.set(title=f"{age} Myr", xlabel="kpc")
    figure.colorbar(image, ax=slices, label="neutral fraction")
    ages = np.linspace(0, AGES[-1], 500)
    growth.plot(ages / MYR, formula(ages) / KPC, "k--", linewidth=1, label="formula")
    growth.plot(AGES / MYR, [front(x) / KPC for x in history], ".", label="computed")
    growth.set(title="front", xlabel="Myr", ylabel="kpc", box_aspect=1)
    growth.legend(frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    history = []
    for age, x in zip(AGES, grow(tr.design("art").model), strict=True):
        print(f"{age / MYR:5.1f} Myr: front at {front(x) / KPC:.2f} kpc, formula {formula(age) / KPC:.2f}")
        history.append(x)
    draw(history, "stromgren.png")
