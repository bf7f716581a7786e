"""The build that the package under test comes from."""

import subprocess
from pathlib import Path

import supple

BUILD = Path(supple.__file__).parents[2]


def command(line, succeeds=True):
    """Runs `supple`, and gives its standard output, or its standard error if it is to fail."""
    result = subprocess.run([BUILD / "cli" / "supple", *line.split()], capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds and result.returncode >= 0, result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    return result.stdout if succeeds else result.stderr
