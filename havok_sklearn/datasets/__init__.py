"""Simulated records, each with its ground truth."""

from ._chains import make_three_mass_oscillator, make_two_mass_oscillator
from ._frame import make_shear_frame
from ._friction import make_friction_oscillator
from ._lorenz import make_lorenz
from ._robot import make_robot

__all__ = [
    "make_friction_oscillator",
    "make_lorenz",
    "make_robot",
    "make_shear_frame",
    "make_three_mass_oscillator",
    "make_two_mass_oscillator",
]
