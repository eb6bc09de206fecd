"""Draw the picture of the guide to tuning, with the guide's own first block."""

from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).parent
page = (folder.parent / "tuning.md").read_text("utf-8")
exec(page.split("```python\n")[1].split("```")[0], {})
plt.tight_layout()
plt.savefig(folder / "tuning.png", dpi=90)
