"""Builds and runs the benchmarks' binaries, and prints their tables."""
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def build(binary: str, is_built: bool) -> Path:
    """Builds the package unless it `is_built`, and returns the path of one of its binaries."""
    if not is_built:
        # Cargo reads the flags in .cargo/config.toml only if it runs in this folder.
        subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=HERE, check=True)
    return HERE / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / binary


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    """Prints a Markdown table whose first column names the rows."""
    print("|", " | ".join(headings), "|")
    print("|---|" + "--:|" * (len(headings) - 1))
    for row in rows:
        print("|", " | ".join(row), "|")
    print()
