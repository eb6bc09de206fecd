"""A fitted HAVOK model as a state-space system in measurement units."""

from .._core.linear import StateSpace
from .._numerics import statespace
from .._numerics.arrays import FloatArray
from .._numerics.havok.delay_model import DelayModel
from .._numerics.havok.inputs import measured_gains, shows_lead

# A continuous model may stand for a discrete one whose response it has to this share.
_MISFIT = 0.01


def state_space(
    model: DelayModel,
    rate: FloatArray,
    discrete: FloatArray | None,
    dt: float,
    *,
    chosen: bool,
) -> StateSpace:
    """Return the system of the states' `rate`, in 1/s, or of their `discrete` step.

    That step is given where the rate can't hold the model. But a rank that was `chosen`
    spends modes at the Nyquist frequency on a measured force, which a continuous model
    does without.
    """
    n = len(rate)
    first = 1 + len(model.step) - n
    A, B = statespace.split(rate, n)
    C, D = statespace.split(model.output_in_units(), n)
    if discrete is not None:
        step = model.for_measured_controls(discrete)
    elif (
        model.controls and n and shows_lead(A * dt, B[:, first:] * dt, C, D[:, first:])
    ):
        step = statespace.exponential(rate * dt)
    else:
        return A, B, C, D, None
    square, pushes = statespace.split(step, n)
    if discrete is not None and not (model.controls and chosen):
        return square, pushes, C, D, dt
    gains, direct, misfit = measured_gains(
        A * dt, C, square, pushes[:, first:], D[:, first:], model.control_spectra
    )
    if discrete is not None and misfit > _MISFIT:
        return square, pushes, C, D, dt
    # The constant input keeps the model's operating point.
    level = model.offset[model.controls]
    for matrix, measured in (B, gains / dt), (D, direct):
        matrix[:, 0] += (matrix[:, first:] - measured) @ level
        matrix[:, first:] = measured
    return A, B, C, D, None
