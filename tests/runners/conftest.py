"""The fixtures and hooks of the end-to-end tests."""

import runpy
from pathlib import Path

shared = runpy.run_path(str(Path(__file__).parent / "../e2e/conftest.py"))
globals().update({name: value for name, value in shared.items() if not name.startswith("_")})
