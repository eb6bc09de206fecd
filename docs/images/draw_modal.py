"""Draw the picture of the guide to modal testing, with its own code."""

from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).parent
page = (folder.parent / "modal-analysis.md").read_text("utf-8")
exec(page.split("```python\n")[1].split("```")[0], {})
plt.savefig(folder / "modal-analysis.png", dpi=80, bbox_inches="tight")
