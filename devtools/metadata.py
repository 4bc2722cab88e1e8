"""What installers are told about the Python package, from `pyproject.toml`."""

from pathlib import Path
from typing import Any

from devtools import licenses, toolchain

# The folder of the `.dist-info` that each `License-File` is relative to.
LICENSES = "licenses"


def _project() -> dict[str, Any]:
    import tomllib  # New in Python 3.11, which `./dev` needs only to make the package.

    project: dict[str, Any] = tomllib.loads((toolchain.ROOT / "pyproject.toml").read_text())
    return {**project["project"], "version": toolchain.plait_version()}


def stem() -> str:
    """How the names of the package's files begin."""
    return "{name}-{version}".format_map(_project())


def folder_name() -> str:
    return f"{stem()}.dist-info"


def core() -> str:
    """The text of `METADATA` and `PKG-INFO`."""
    project = _project()
    fields = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"License-Expression: {project['license']}",
        *(f"License-File: {name}" for name in licenses.OWN),
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        fields.append(f"Provides-Extra: {extra}")
        fields += [f'Requires-Dist: {each}; extra == "{extra}"' for each in requirements]
    return "\n".join([*fields, ""])


def _entry_points() -> str:
    project = _project()
    lines = []
    for group, entries in {
        "console_scripts": project["scripts"],
        **project["entry-points"],
    }.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), ""]
    return "\n".join(lines)


def write(parent: Path) -> Path:
    """Writes the `.dist-info` folder in `parent`, and returns it."""
    folder = parent / folder_name()
    folder.mkdir(exist_ok=True)
    (folder / "METADATA").write_text(core())
    (folder / "entry_points.txt").write_text(_entry_points())
    licenses.copy_own(folder / LICENSES)
    return folder
