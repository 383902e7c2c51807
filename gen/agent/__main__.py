"""`python3 FOLDER` starts here. The folder above holds the mounted packages, and is imported under its own name."""

import importlib
import sys
from pathlib import Path

root = Path(__file__).absolute().parents[1]
sys.path = [*sys.path[1:], str(root.parent)]
sys.exit(importlib.import_module(f"{root.name}.agent.main").main())
