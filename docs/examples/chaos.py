"""Model the Lorenz system from one of its variables, and draw the model."""

from havok_sklearn import HAVOKModel, datasets, metrics, plotting

x = datasets.make_lorenz(60_000, dt=0.001).data[:, 0]
model = HAVOKModel(100, 11, dt=0.001, threshold="auto", horizon=50)
model.fit(x)

print(f"{len(model.A_)} states, {model.n_forcing_} forcing term")
print(f"nMAE of the simulation: {metrics.nmae(x, model.simulate(x)):.1%}")
plotting.SummaryDisplay.from_estimator(model, x).figure_.savefig("lorenz.png", dpi=90)
print("Saved lorenz.png")
