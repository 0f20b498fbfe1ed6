"""A small MetalWalls input folder, for tests to alter."""

RUNTIME = """\
num_steps 0
num_pbc 2
species
  species_type
    name Na
    count 2
    charge point 0.5
    mass 23.0
  species_type
    name Ar
    count 1
    charge neutral
  species_type
    name Low
    count 2
    charge gaussian 1.25 0.0
    mobile False
  species_type
    name High
    count 1
    charge gaussian 1.5 0.0
electrodes
  electrode_type
    name top
    species High
    potential 0.02
  electrode_type
    name bottom
    species Low
    potential -0.01
  electrode_charges cg 1.0e-11 50
  charge_neutrality true electrodes
interactions
  coulomb
    coulomb_rcut 7.5
    coulomb_rtol 1.0e-6
    coulomb_ktol 1.0e-7
"""

DATA = """\
# header
step 0
num_atoms 6
num_electrode_atoms 3
# box
1.6000E+01 1.7000E+01 3.0000E+01
# coordinates
Na 1.0000E+00 2.0000E+00 5.0000E+00
Na 8.0000E+00 9.0000E+00 7.5000E+00
Ar 4.0000E+00 4.0000E+00 6.0000E+00
Low 0.0000E+00 0.0000E+00 -1.0000E+00
Low 3.0000E+00 5.0000E-01 -1.0000E+00
High 2.0000E+00 2.0000E+00 1.2500E+01
"""


def write_folder(folder, runtime=RUNTIME, data=DATA):
    (folder / "runtime.inpt").write_bytes(runtime.encode())
    (folder / "data.inpt").write_bytes(data.encode())
    return folder


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)
