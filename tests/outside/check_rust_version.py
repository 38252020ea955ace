"""Fails if a locked dependency of the library or the command needs a newer Rust than the one that we state."""
import json
import subprocess
import sys


def numbers(version: str) -> list[int]:
    return [*map(int, version.split(".")), 0, 0][:3]


command = ["cargo", "metadata", "--format-version", "1", "--locked", "--all-features"]
metadata = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
packages = {package["id"]: package for package in metadata["packages"]}
nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
root = metadata["resolve"]["root"]

needed, left = set(), [root]
while left:
    for dependency in nodes[left.pop()]["deps"]:
        if dependency["pkg"] not in needed and any(kind["kind"] != "dev" for kind in dependency["dep_kinds"]):
            needed.add(dependency["pkg"])
            left.append(dependency["pkg"])

ours = packages[root]["rust_version"]
stated = {packages[id]["name"]: packages[id]["rust_version"] for id in needed if packages[id]["rust_version"]}
assert stated, "no dependency states its Rust version"
newer = {name: version for name, version in stated.items() if numbers(version) > numbers(ours)}
if newer:
    sys.exit(f"rust-version is {ours}, but these need more: {newer}")
