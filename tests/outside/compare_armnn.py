"""Compares what armnn_client says it did with `report --format json` on its capture.

Usage: compare_armnn.py ACCOUNT REPORT
"""

import json
import sys
from datetime import datetime, timezone


def check(what, found, expected):
    if found != expected:
        sys.exit(f"{what}: the report has {found}, and the program says {expected}")


def within(what, found, low, high):
    if not low <= found <= high:
        sys.exit(f"{what}: the report has {found}, and the program says {low} to {high}")


def start_ns(run):
    """The boot is at the epoch, so this is on the program's own clock. It is rounded down to a microsecond."""
    since = datetime.fromisoformat(run["started"].replace("Z", "+00:00")) - datetime.fromtimestamp(0, timezone.utc)
    return ((since.days * 86400 + since.seconds) * 10**6 + since.microseconds) * 1000


def main():
    account, report = (json.load(open(path)) for path in sys.argv[1:])
    [run] = report["runs"]
    check("the process", (run["process"], run["pid"]), ("armnn_client", account["pid"]))
    check("complete", report["complete"], True)
    check("sections", len(report["sections"]), sum(len(network["layers"]) + 1 for network in account["networks"]))

    for number, network in enumerate(account["networks"], 1):
        target, windows = f"armnn::network{number}", network["inferences_ns"]
        sections = {section["name"]: section for section in report["sections"] if section["target"] == target}
        order = sorted(sections, key=lambda name: sections[name]["last_start_ns"])
        check(f"the order of {target}", order, ["inference", *network["layers"]])
        for name, section in sections.items():
            check(f"calls and open calls of {name}", (section["calls"], section["open"]), (len(windows), 0))
            before, after = windows[-1]
            within(f"the last start of {name}", start_ns(run) + section["last_start_ns"], before - 1000, after)
            first = windows[0]
            within(f"the intervals of {name}", section["interval"]["sum_ns"], before - first[1], after - first[0])
        inference = sections.pop("inference")
        within("the time in inferences", inference["wall"]["sum_ns"], 1, sum(end - start for start, end in windows))
        check("the time in layers", inference["child_ns"], sum(layer["wall"]["sum_ns"] for layer in sections.values()))

    print(f"ok: {sum(len(network['inferences_ns']) for network in account['networks'])} inferences agree")


main()
