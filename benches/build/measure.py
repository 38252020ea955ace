"""Measures what this crate adds to the clean release build of a program.

    python3 measure.py [CHECKOUT]

It builds two small programs in a temporary folder. One has `tracing` and `tracing-subscriber`, and the other has our
layer too. All three crates have their default features, and the versions in the checkout's lock file. It prints the CPU
time (user and system) of each build, which depends much less on the load than wall time does. It needs Unix.
"""
import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

MANIFEST = """\
[package]
name = "program"
edition = "2024"

[workspace]

[dependencies]
tracing = "0.1"
tracing-subscriber = "0.3"
"""

MAIN = """\
use tracing_subscriber::{fmt, prelude::*};

#[tracing::instrument]
fn load(id: u64) {
    tracing::info!("loading");
}

fn main() {
    tracing_subscriber::registry()LAYER.with(fmt::layer()).init();
    load(7);
}
"""


@dataclass
class Build:
    cpu_seconds: float
    crates: int


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(manifest: str, main: str, lock_file: Path) -> Build:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "src").mkdir()
        (folder / "src/main.rs").write_text(main)
        (folder / "Cargo.toml").write_text(manifest)
        shutil.copy(lock_file, folder)
        subprocess.run(["cargo", "fetch", "--quiet"], cwd=folder, check=True)

        # A compiler cache or a shared build folder would hide the cost.
        target = str(folder / "target")
        environment = {**os.environ, "RUSTC_WRAPPER": "", "CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target}
        command = ["cargo", "build", "--release", "--quiet", "--message-format=json-render-diagnostics"]
        start = cpu_seconds_of_children()
        output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
        cpu_seconds = cpu_seconds_of_children() - start

    messages = [json.loads(line) for line in output.splitlines()]
    packages = {message["package_id"] for message in messages if message["reason"] == "compiler-artifact"}
    # The program itself is not counted.
    return Build(cpu_seconds, crates=len(packages) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    this_checkout = Path(__file__).resolve().parents[2]
    parser.add_argument("checkout", nargs="?", type=Path, default=this_checkout, help="the crate's folder")
    checkout = parser.parse_args().checkout.resolve()
    lock_file = checkout / "Cargo.lock"
    if not lock_file.is_file():
        parser.error(f"{checkout} is not a checkout of the crate: it has no Cargo.lock")

    plain = build(MANIFEST, MAIN.replace("LAYER", ""), lock_file)
    print(f"without the layer: {plain.cpu_seconds:6.1f} CPU seconds, {plain.crates} crates", flush=True)

    dependency = f"tracing-timeline = {{ path = {json.dumps(str(checkout), ensure_ascii=False)} }}\n"
    ours = build(MANIFEST + dependency, MAIN.replace("LAYER", ".with(tracing_timeline::layer())"), lock_file)
    print(f"with the layer:    {ours.cpu_seconds:6.1f} CPU seconds, {ours.crates} crates")
    print(f"{ours.cpu_seconds / plain.cpu_seconds:.1f} times the CPU time, and {ours.crates - plain.crates} more crates")


if __name__ == "__main__":
    main()
