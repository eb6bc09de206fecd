"""Hold a mass at a setpoint by adaptive predictive control, while its load triples."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import lsq_linear
from scipy.signal import cont2discrete

from havok_sklearn import OnlineTimeDelayDMD

DT, N_ROWS, EXCITED, LOADED = 0.02, 2000, 200, 750
SETPOINT, LIMIT, HORIZON = 0.3, 30.0, 25
# Rows that turn a plan into its changes, weighted against the errors in metres.
CHANGES = np.sqrt(1e-3) * (np.eye(HORIZON) - np.eye(HORIZON, k=-1))


class Plant:
    """m x'' + x' + 10 x = u - 2 (m - 1), with 1 mm of noise on the measured x."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.state = rng, np.zeros(2)
        self.load(1.0)

    def load(self, mass: float) -> None:
        """Change the mass, whose weight then pulls on the spring."""
        A, B = np.array([[0, 1], [-10 / mass, -1 / mass]]), np.array([[0], [1 / mass]])
        self.A, self.B, *_ = cont2discrete((A, B, np.eye(2), 0), DT)
        self.weight = 2 * (mass - 1)

    def measure(self) -> float:
        """Return the position."""
        return self.state[0] + 1e-3 * self.rng.normal()

    def push(self, force: float) -> None:
        """Hold a force for one row."""
        self.state = self.A @ self.state + self.B[:, 0] * (force - self.weight)


def choose_force(
    model: OnlineTimeDelayDMD, position: float, last_force: float
) -> float:
    """Return the first force of the best plan within the limits."""
    free, gain = model.prediction_matrices(HORIZON, position)
    wanted = np.r_[SETPOINT - free, CHANGES[0, 0] * last_force, np.zeros(HORIZON - 1)]
    best = lsq_linear(np.r_[gain, CHANGES], wanted, (-LIMIT, LIMIT), method="bvls")
    return best.x[0]


def run(model: OnlineTimeDelayDMD, seed: int = 0) -> np.ndarray:
    """Return the true position and the force of each row."""
    rng = np.random.default_rng(seed)
    plant, measured, log = Plant(rng), [], []
    for row in range(N_ROWS):
        if row == LOADED:
            plant.load(3.0)
        position = plant.measure()
        if row < EXCITED:  # random forces show the model what a force does
            force = 3 * rng.normal()
            measured.append([position, force])
        else:
            if row == EXCITED:
                model.fit(measured)
            force = choose_force(model, position, force)
            model.update([position, force])
        log.append([plant.state[0], force])
        plant.push(force)
    return np.array(log).T


def errors(position: np.ndarray) -> list[float]:
    """Return the RMS error in mm before the load changes, and once it has settled."""
    parts = position[400:LOADED], position[1100:]
    return [1e3 * np.sqrt(np.mean((part - SETPOINT) ** 2)) for part in parts]


if __name__ == "__main__":
    model = OnlineTimeDelayDMD(4, window=300, controls=[1], prior_weight=0.1, dt=DT)
    position, force = run(model)
    print(
        "RMS error: {:.1f} mm before the load, {:.1f} mm after".format(
            *errors(position)
        )
    )

    figure, axes = plt.subplots(2, sharex=True, figsize=(8, 4), layout="constrained")
    time = DT * np.arange(N_ROWS)
    axes[0].axhline(SETPOINT, color="0.6", linestyle="--")
    axes[0].plot(time, position)
    axes[1].plot(time, force, linewidth=0.7)
    axes[0].set(ylabel="position (m)")
    axes[1].set(xlabel="time (s)", ylabel="force (N)")
    for row, event in (EXCITED, "control starts"), (LOADED, "the mass triples"):
        for panel in axes:
            panel.axvline(DT * row, color="0.6", linewidth=0.8)
        axes[0].text(DT * row + 0.3, 0, event)
    figure.savefig("control_loop.png", dpi=80)
    print("Saved control_loop.png")
