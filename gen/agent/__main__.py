"""`python3 FOLDER` starts here, outside any package, so the folder is imported under the name it is mounted by."""

import importlib
import sys
from pathlib import Path

folder = Path(__file__).absolute().parent
sys.path[0] = str(folder.parent)
sys.exit(importlib.import_module(f"{folder.name}.main").main())
