"""Pictures of modal analyses of real recordings, and the pendulum's backbone.

Run with ``python -m benchmarks.modal_pictures``.
"""

from pathlib import Path

import numpy as np

from havok_sklearn import identify_modes, track_modes
from havok_sklearn.plotting import ModesDisplay, ModeTracksDisplay

from ._harness import IMAGES, print_table, recording

SMALL_SWING = 1.2754  # Hz, from the parameters of Kaheman et al.


def tower(path: Path) -> None:
    """Draw the spectrum and the lower modes of a building."""
    X = np.load(path)["acceleration"]
    modes = identify_modes(X, dt=0.01)
    display = ModesDisplay.from_modes(modes, X, band=(0.7, 6.5))
    display.figure_.savefig(IMAGES / "tower.png", dpi=80)


def pendulum(path: Path) -> None:
    """Draw a backbone curve, and extrapolate it with windows of several lengths."""
    angle = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
    rows = []
    for window in (2000, 8000, 4000):
        tracks = track_modes(angle, window, dt=0.001)
        swing = tracks.amplitude[:, 0]
        seen = ~np.isnan(swing)
        line = np.polyfit(swing[seen] ** 2, tracks.frequency[seen, 0], 1)
        rows.append(
            [
                window,
                len(tracks),
                f"{seen.sum()} of {len(seen)}",
                f"{line[1]:.4f}",
                f"{line[1] / SMALL_SWING - 1:+.2%}",
            ]
        )
    print_table(
        ["window", "tracks", "seen in", "Hz at no swing", "off by"], sorted(rows)
    )

    ax = ModeTracksDisplay.from_tracks(tracks, x="amplitude").ax_
    grid = np.linspace(0, np.nanmax(swing))
    label = "1.2754 Hz × (1 − swing² / 16)"
    ax.plot(grid, SMALL_SWING * (1 - grid**2 / 16), "k--", lw=0.8, label=label)
    ax.legend(ax.lines, ["measured", label], frameon=False)
    ax.set_xlabel("swing [rad]")
    ax.figure.savefig(IMAGES / "pendulum_backbone.png", dpi=80)


def main() -> None:
    """Draw each picture whose recording is at hand."""
    for draw, name in [
        (tower, "tower.npz"),
        (pendulum, "pendulum_single.csv"),
    ]:
        if path := recording(name):
            draw(path)


if __name__ == "__main__":
    main()
