"""Runs clang-tidy on each source of a build, except those that passed with the same contents before.

python -m tools.tidy clang-tidy-22 build/release [part of a path ...]
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "supple" / "tidy"


def fingerprint(tool: str, entry: dict[str, str]) -> str:
    """A hash of the configuration, the flags, and every file of the project that the source reads."""
    command = shlex.split(entry["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    rule = subprocess.run(
        [*command, "-MM"], cwd=entry["directory"], check=True, capture_output=True, text=True
    )
    digest = hashlib.sha256(f"{tool} {command}".replace(str(ROOT), "").encode())
    for name in [str(ROOT / ".clang-tidy"), *shlex.split(rule.stdout.replace("\\\n", " "))[1:]]:
        digest.update((Path(entry["directory"]) / name).read_bytes())
    return digest.hexdigest()


def check(tool: str, build: Path, entry: dict[str, str]) -> bool:
    mark = PASSED / fingerprint(tool, entry)
    if mark.exists():
        return True
    # Clang would take the standard library of the distribution's GCC, which may be an older one.
    gcc = subprocess.check_output(["g++", "-print-file-name="], text=True).strip()
    options = ["--quiet", f"--extra-arg=--gcc-install-dir={gcc}", "-p", str(build)]
    result = subprocess.run([tool, *options, entry["file"]], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main() -> None:
    tool, build, parts = sys.argv[1], Path(sys.argv[2]), sys.argv[3:] or [""]
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not {".venv", "_deps"} & set(Path(entry["file"]).parts)
        and any(part in entry["file"] for part in parts)
    ]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = pool.map(lambda entry: check(tool, build, entry), entries)
        failed = [entry["file"] for entry, is_clean in zip(entries, passed, strict=True) if not is_clean]
    print(f"clang-tidy: {len(entries) - len(failed)} of {len(entries)} sources are clean")
    sys.exit("These are not:\n" + "\n".join(failed) if failed else 0)


if __name__ == "__main__":
    main()
