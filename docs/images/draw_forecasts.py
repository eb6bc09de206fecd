"""Draw the pictures of the guides to plants and to forecasting, with their own code."""

from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).parent
for name in "plants", "forecasting":
    page = (folder.parent / f"{name}.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0], {})
    plt.savefig(folder / f"{name}.png", dpi=90, bbox_inches="tight")
    plt.close()
