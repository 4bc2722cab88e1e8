"""Runs the `plait` command. PLAIT_CLI names the binary."""

import os
import subprocess


def command(*args):
    return [os.environ["PLAIT_CLI"], *map(str, args)]


def plait(*args, status=0, **options):
    """Runs it to its end, which must have that status. `options` are those of `subprocess.run`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    result = subprocess.run(command(*args), encoding="utf-8", check=False, **options)
    assert result.returncode == status, f"{result.stdout}{result.stderr}"
    return result
