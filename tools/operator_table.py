"""Writes docs/operator-table.md: `supple operators --json | python -m tools.operator_table`."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "operator-table.md"
HEAD = """# Operator table

This page is made from the registry, by `supple operators --json | python -m tools.operator_table`.
[Operators](operators.md) has the types, the limits, and what is missing.

An operator that runs on **every device** expands into kernels that the CPU and the GPU both have. One that
runs on **the host** does its work, or a part of it, on the CPU: a model on a GPU copies those tensors there
and back. So does any operator for the strings or sequences that it has to look into.
"""


def render(operators: list[dict[str, Any]]) -> str:
    lines = [HEAD]
    for domain, members in itertools.groupby(operators, lambda operator: operator["domain"]):
        lines += [f"## {domain or 'ai.onnx'}", "", "| Operator | From opset | Runs on |", "|---|---|---|"]
        for operator in members:
            place = "the host" if operator["on_host"] else "every device"
            lines.append(f"| {operator['name']} | {operator['since']} | {place} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(json.load(sys.stdin)))
