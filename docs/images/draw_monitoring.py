"""Draw the pictures of the guide to monitoring, with the guide's own code."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(__file__).parent
page = (folder.parent / "monitoring.md").read_text("utf-8")
exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
for number, name in zip(
    plt.get_fignums(), re.findall(r"images/(\S+)\)", page), strict=True
):
    plt.figure(number).savefig(folder / name, dpi=80)
