"""Asks pprof and inferno for the totals. Usage: check_profiles.py FOLDER INFERNO_FLAMEGRAPH"""

import json
import re
import subprocess
import sys
import xml.etree.ElementTree as xml
from collections import Counter
from pathlib import Path

folder, inferno = Path(sys.argv[1]), sys.argv[2]


def output(*command):
    """Both programs only warn of what they cannot read."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if done.returncode or done.stderr:
        sys.exit(f"{command}: {done.stderr}")
    return done.stdout


def expect(what, found, expected):
    if found != expected:
        sys.exit(f"{what}\n  gave     {found}\n  expected {expected}")


def word(name):
    """Each format escapes the rest of a name in its own way."""
    return re.match(r"\w+", name)[0]


def pprof(example, *flags):
    """The flat and the cumulative value of each function."""
    flags = ["-symbolize=none", "-top", "-nodefraction=0", *flags]
    rows = re.findall(r"(?m)^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.+)$", output("go", "tool", "pprof", *flags, folder / f"{example}.pb.gz"))
    return {word(name): (int(flat), int(cumulative)) for flat, cumulative, name in rows}


for example in ["specimen", "shop"]:
    report = json.loads((folder / f"{example}.report").read_text())
    sections = {section["name"]: section for section in report["sections"] if section["calls"] or section["open"]}
    times = {name: (section["self_ns"], section["busy_ns"]) for name, section in sections.items()}
    expect(f"pprof, {example}", pprof(example, "-unit=ns"), times)
    calls = {name: flat for name, (flat, _) in pprof(example, "-sample_index=calls").items()}
    expect(f"pprof's calls, {example}", calls, {name: section["calls"] for name, section in sections.items()})

    totals = Counter()
    graph = xml.fromstring(output(inferno, "--minwidth=0", folder / f"{example}.folded"))
    for title in graph.iter("{http://www.w3.org/2000/svg}title"):
        totals[word(title.text)] += int(re.search(r"\(([\d,]+) samples", title.text)[1].replace(",", ""))
    expected = {name: busy for name, (_, busy) in times.items()}
    expect(f"inferno, {example}", dict(totals), {**expected, "all": sum(own for own, _ in times.values())})

walls = {name: flat // 1_000_000 for name, (flat, _) in pprof("specimen", "-sample_index=wall", "-unit=ns").items()}
expect("pprof's wall", walls, {"main": 0, "request": 10, "parse": 10, "fetch": 40, "flush": 10})
