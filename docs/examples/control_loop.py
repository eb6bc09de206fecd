"""Run the online model in a 500 Hz loop, with a checkpoint halfway."""

import pickle
import time

import numpy as np

from havok_sklearn import OnlineTimeDelayDMD
from havok_sklearn.datasets import make_robot

HORIZON, WARM_UP = 25, 560

robot = make_robot(3000)
log = robot.data  # stands in for the sensors and the planner
model = OnlineTimeDelayDMD(
    5, window=500, forgetting=0.999, controls=robot.controls, dt=robot.dt
)
model.fit(log[:WARM_UP])  # compiles, so that the loop never has to

errors, still, seconds = [], [], []
for t in range(WARM_UP, len(log) - HORIZON):
    planned = log[t + 1 : t + 1 + HORIZON, robot.controls]
    start = time.perf_counter()
    ahead = model.update(log[t]).forecast(HORIZON, controls=planned)
    seconds.append(time.perf_counter() - start)

    errors.append(abs(ahead[-1, 0] - log[t + HORIZON, 0]))
    still.append(abs(log[t, 0] - log[t + HORIZON, 0]))
    if t == len(log) // 2:
        model = pickle.loads(pickle.dumps(model))  # continues exactly

print(f"q1, 50 ms ahead: off by {1e3 * np.mean(errors):.2f} mrad on average")
print(f"assuming that it stays put: {1e3 * np.mean(still):.2f} mrad")
print(f"update and forecast: {1e6 * np.median(seconds):.0f} µs of the loop's 2000")
print(f"spectral radius: {model.spectral_radius_:.4f}")
print("one-step error of q1, q2, dq1, dq2:", model.one_step_error_.round(5))
