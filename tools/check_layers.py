"""Checks that each folder includes only the folders that it may."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Besides these, a folder of src/ may include itself, base and the public headers.
ALLOWED = {
    "base": set(),
    "ir": {"math"},
    "onnx": {"ir", "ops"},
    "ops": {"ir", "math"},
    "passes": {"ir", "ops", "math"},
    "runtime": {"math"},
    "observe": {"runtime", "math"},
    "lower": {"ir", "ops", "runtime", "math"},
    "cpu": {"runtime", "math"},
    "cuda": {"runtime", "math"},
    "api": {"ir", "onnx", "ops", "passes", "runtime", "observe", "lower", "cpu", "cuda", "math"},
}
# Device compilers take math/ as it is, so it has next to nothing to lean on.
FREESTANDING = {"cstdint", "supple/data_type.hpp", "supple/half.hpp"}
FRONT_ENDS = ("include", "cli", "python", "examples")


def includes(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.rglob("*.[ch]*")):
        if path.suffix in (".c", ".h", ".cpp", ".hpp"):
            for header in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE):
                yield path.relative_to(ROOT), header


def faults() -> Iterator[tuple[Path, str]]:
    layers = {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
    for layer in sorted(layers):
        for path, header in includes(ROOT / "src" / layer):
            target = header.split("/")[0]
            if layer == "math":
                allowed = target == "math" or header in FREESTANDING
            else:
                allowed = target not in layers or target in {layer, "base"} | ALLOWED[layer]
            if not allowed:
                yield path, header
    for folder in FRONT_ENDS:
        yield from (
            (path, header) for path, header in includes(ROOT / folder) if header.split("/")[0] in layers
        )


if __name__ == "__main__":
    sys.exit("\n".join(f"{path} may not include {header}" for path, header in faults()) or None)
