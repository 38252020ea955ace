#!/usr/bin/env python3
"""Measures an axum service with each contender, and prints Markdown tables. The README has the method."""
import argparse
import json
import sys
from pathlib import Path
from statistics import median, quantiles

from harness import build, output, print_table

# The first is the baseline. The last repeats it, so its row shows how large a difference the noise alone makes.
CONTENDERS = [
    ("none", "no layer"),
    ("timeline", "**ours, defaults**"),
    ("timeline-everything", "**ours, everything on**"),
    ("dial9", "`dial9`"),
    ("opentelemetry", "`tracing-opentelemetry`"),
    ("none", "no layer again, as a control"),
]
# Below this share of its core, a server was not saturated, or something else ran there.
LEAST_SERVER_BUSY = 0.95

# The JSON lines of one contender, one for each round.
Rounds = list[dict]


def measure(args: argparse.Namespace) -> list[dict]:
    binary = build("service", args.no_build)
    names = [name for name, _ in CONTENDERS]
    rounds = []
    for number in range(args.rounds):
        print(f"round {number + 1}/{args.rounds}", file=sys.stderr)
        for items in args.items:
            lines = output(binary, "round", str(items), str(args.rate), *names).splitlines()
            rounds.append({"items": items, "rate": args.rate, "reports": [json.loads(line) for line in lines]})
        if args.save:
            args.save.write_text(json.dumps(rounds))
    return rounds


def turns(rounds: Rounds, load: str) -> list[dict]:
    return [turn for one in rounds for turn in one[load]]


def ratios(rounds: Rounds, load: str, numerator: str, denominator: str) -> list[float]:
    return [turn[numerator] / turn[denominator] for turn in turns(rounds, load)]


def total(rounds: Rounds, key: str) -> int:
    return sum(turn[key] for turn in turns(rounds, "saturated"))


def percentile(values: list[int], percent: int) -> float:
    return quantiles(values, n=100)[percent - 1]


def percentiles(rounds: Rounds, key: str, percent: int) -> list[float]:
    return [percentile(turn[key], percent) for turn in turns(rounds, "fixed_rate")]


def with_quartiles(values: list[float], form: str, unit: str) -> str:
    lower, middle, upper = quantiles(values, n=4, method="inclusive")
    return f"{middle:{form}}{unit} ({lower:{form}} to {upper:{form}})"


def lost_spans(rounds: Rounds) -> str:
    if rounds[0]["recorded_spans"] is None:
        return ""
    spans = sum(one["spans"] for one in rounds)
    lost = spans - sum(one["recorded_spans"] for one in rounds)
    return f"{lost:,} ({lost / spans:.2%})" if lost else "0"


def throughputs(rounds: Rounds) -> list[float]:
    return [1e9 * ratio for ratio in ratios(rounds, "saturated", "requests", "elapsed_ns")]


def results(rounds: Rounds, baseline: Rounds) -> list[str]:
    changes = [100 * (own / base - 1) for own, base in zip(throughputs(rounds), throughputs(baseline))]
    return [
        f"{round(median(throughputs(rounds)), -2):,.0f}",
        "" if rounds is baseline else with_quartiles(changes, "+.0f", "%"),
        f"{median(ratios(rounds, 'saturated', 'server_cpu_ns', 'requests')) / 1e3:.1f} µs",
        f"{median(percentiles(rounds, 'latencies_us', 50)):.0f} µs",
        with_quartiles([time / 1e3 for time in percentiles(rounds, "latencies_us", 99)], ".2f", " ms"),
        f"{median(ratios(rounds, 'fixed_rate', 'server_cpu_ns', 'requests')) / 1e3:.0f} µs",
        lost_spans(rounds),
    ]


def busy_share(rounds: Rounds, key: str) -> float:
    return median(ratios(rounds, "saturated", key, "elapsed_ns"))


def overall_throughput(rounds: Rounds) -> float:
    return total(rounds, "requests") / total(rounds, "elapsed_ns")


def checks(rounds: Rounds, baseline: Rounds) -> list[str]:
    put_off = sum(one["final_cpu_ns"] for one in rounds) / total(rounds, "server_cpu_ns")
    latencies = [time for turn in turns(rounds, "fixed_rate") for time in turn["latencies_us"]]
    return [
        f"{busy_share(rounds, 'server_cpu_ns'):.1%}",
        f"{busy_share(rounds, 'generator_busy_ns'):.0%}",
        f"{median(percentiles(rounds, 'generator_delays_us', 99)):.0f} µs",
        f"{put_off:.1%}",
        "" if rounds is baseline else f"{overall_throughput(rounds) / overall_throughput(baseline) - 1:+.0%}",
        f"{percentile(latencies, 99) / 1e3:.2f} ms",
    ]


def report(rounds: list[dict]) -> None:
    labels = [label for _, label in CONTENDERS]
    # Each round has a report for each contender. This turns them into the rounds of each contender.
    by_contender = [list(reports) for reports in zip(*(one["reports"] for one in rounds))]
    rows = list(zip(labels, by_contender))
    baseline = by_contender[0]
    print(f"Orders of {rounds[0]['items']} items, {len(rounds)} rounds. Medians of turns, with quartiles. "
          f"The fixed rate is {rounds[0]['rate']:,} requests a second.\n")
    print_table(["", "Requests a second", "Change", "CPU, saturated", "p50", "p99", "CPU, fixed rate", "Spans lost"],
                [[label, *results(own, baseline)] for label, own in rows])
    print_table(["Checks", "Server busy", "Generator busy", "Generator's delay", "Work left", "Change, overall",
                 "p99, overall"], [[label, *checks(own, baseline)] for label, own in rows])
    for label, own in rows:
        if busy_share(own, "server_cpu_ns") < LEAST_SERVER_BUSY:
            print(f"Do not trust the throughput of {label}: the server did not have its core, or did not fill it.\n")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=6, help="each takes about 20 s for each size of order")
parser.add_argument("--items", type=int, nargs="+", default=[30, 0], help="the sizes of the orders")
parser.add_argument("--rate", type=int, default=4000, help="the requests a second at which latency is measured")
parser.add_argument("--no-build", action="store_true", help="run the binaries that are already built")
parser.add_argument("--save", type=Path, help="keep the raw JSON here")
parser.add_argument("--load", type=Path, help="report on saved JSON instead of measuring")
args = parser.parse_args()
measured = json.loads(args.load.read_text()) if args.load else measure(args)
for items in dict.fromkeys(one["items"] for one in measured):
    report([one for one in measured if one["items"] == items])
