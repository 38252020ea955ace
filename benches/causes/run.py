#!/usr/bin/env python3
"""Plants each fault in the shop, asks `tail` why requests are slow, and prints how often the answer was right."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# When the migration holds its lock, in seconds, as in `src/faults.rs`, and how far an episode may reach beyond that.
STALL_START, STALL_END, STALL_MARGIN = 1.0, 3.5, 0.5
# The share of runs in which the answer must be right.
REQUIRED_SHARE = 0.9


@dataclass
class Cause:
    section: str
    reason: str
    suspects: list[str]
    functions: list[str]
    slow_calls: float
    typical_calls: float

    def names_function(self, name: str) -> bool:
        return bool(self.functions) and self.functions[0].endswith(f"::{name}")

    def is_work_in(self, section: str) -> bool:
        """One call's work also makes the calls behind it slow, so either side of it may come first."""
        if self.reason == "starved":
            return self.suspects[:1] == [section]
        return self.reason == "cpu" and self.section == section

    def is_wait_for_database(self) -> bool:
        return self.reason == "waiting" and self.section == "db_query"


@dataclass
class Answer:
    summary: str
    causes: list[Cause]
    episodes: list[tuple[float, float]]
    markers: list[str]

    def suspects(self) -> set[str]:
        return {suspect for cause in self.causes for suspect in cause.suspects}


def parse_answer(text: str) -> Answer:
    document = json.loads(text)
    causes = [
        Cause(
            section=cause["section"],
            reason=cause["reason"],
            suspects=cause["suspects"],
            functions=[function["name"] for function in cause["functions"]],
            slow_calls=cause["slow_calls"],
            typical_calls=cause["typical_calls"],
        )
        for cause in document["causes"]
    ]
    episodes = [(episode["start_ns"] / 1e9, episode["end_ns"] / 1e9) for episode in document["episodes"]]
    markers = [f"{field['name']}={field['value']}" for field in document["fields"]]
    markers += [event["name"] for event in document["events"]]
    return Answer(document["summary"], causes, episodes, markers)


Criterion = Callable[[Answer], bool]


def first_cause(holds: Callable[[Cause], bool]) -> Criterion:
    return lambda answer: bool(answer.causes) and holds(answer.causes[0])


def blames_at_most(*sections: str) -> Criterion:
    return lambda answer: answer.suspects() <= set(sections)


def says(text: str) -> Criterion:
    return lambda answer: text in answer.summary


def has_marker(marker: str) -> Criterion:
    return lambda answer: marker in answer.markers


def waits_in(section: str, *suspects: str) -> Criterion:
    return first_cause(
        lambda cause: (cause.reason, cause.section, cause.suspects) == ("waiting", section, list(suspects))
    )


def has_the_stall_as_its_episode(answer: Answer) -> bool:
    if len(answer.episodes) != 1:
        return False
    start, end = answer.episodes[0]
    return abs(start - STALL_START) <= STALL_MARGIN and end <= STALL_END + STALL_MARGIN


def has_no_episode(answer: Answer) -> bool:
    return not answer.episodes


def finds_no_culprit(answer: Answer) -> bool:
    return not any(cause.functions or cause.reason in ("starved", "blocked") for cause in answer.causes)


# An answer is right if it meets all criteria of its fault. README.md says the same in words.
CRITERIA: dict[str, list[Criterion]] = {
    "hog-in-span": [first_cause(lambda cause: cause.reason == "starved" and cause.suspects[:1] == ["hash_password"])],
    "hog-in-no-span": [first_cause(lambda cause: cause.reason == "starved" and not cause.suspects)],
    "mutex": [
        first_cause(lambda cause: cause.reason in ("blocked", "starved") and cause.suspects[:1] == ["reload_template"])
    ],
    "pool": [first_cause(lambda cause: cause.is_wait_for_database() and cause.suspects[:1] == ["export_orders"])],
    "costly-function": [first_cause(lambda cause: cause.is_work_in("render") and cause.names_function("best_discount"))],
    "allocation-storm": [first_cause(lambda cause: cause.is_work_in("render")), says("allocations")],
    "many-queries": [
        first_cause(lambda cause: cause.section == "db_query" and cause.slow_calls >= 10 * cause.typical_calls),
        blames_at_most("db_query"),
    ],
    "stall": [first_cause(Cause.is_wait_for_database), has_the_stall_as_its_episode, blames_at_most("db_query")],
    "rival": [first_cause(lambda cause: cause.reason == "preempted" and not cause.suspects)],
    "slow-database": [first_cause(Cause.is_wait_for_database), blames_at_most("db_query"), has_no_episode],
    "none": [finds_no_culprit, blames_at_most(), has_no_episode],
}
OTHER_CRITERIA: dict[str, list[Criterion]] = {
    "blocking-call": [says("`render`"), says("blocked"), blames_at_most("render")],
    "blocking-in-no-span": [says("code in no span"), says("blocked"), blames_at_most()],
    "lock-in-no-span": [says("`render`"), says("blocked"), blames_at_most("render")],
    "async-mutex": [waits_in("request", "refresh_prices")],
    "async-rwlock": [waits_in("request", "reload_settings")],
    "semaphore": [says("waiting in `check_stock`"), blames_at_most("check_stock")],
    "blocking-pool": [waits_in("db_query", "upload_backup")],
    "channel": [waits_in("request", "flush_audit_log")],
    "retry": [waits_in("request"), has_marker("backing off")],
    "cache-miss": [waits_in("load_profile"), says("typical calls skip")],
    "slow-service": [waits_in("ask_warehouse"), blames_at_most()],
    "large-tenant": [has_marker("tenant=0"), blames_at_most("db_query", "render")],
    "short-polls": [first_cause(lambda cause: cause.reason == "starved" and cause.suspects == ["notify_subscriber"])],
    "overload": [first_cause(Cause.is_wait_for_database), blames_at_most("db_query")],
}
ALL_CRITERIA = CRITERIA | OTHER_CRITERIA


def trial(arguments: argparse.Namespace, fault: str, threads: int, capture: Path) -> bool:
    """Makes a run unless its capture exists, and returns whether the answer is right. A wrong one is printed."""
    if not capture.exists():
        subprocess.run([arguments.service, fault, str(threads), capture], check=True)
    question = [arguments.command, "tail", capture, "--section", "request", "--format", "json"]
    answer = parse_answer(subprocess.run(question, check=True, stdout=subprocess.PIPE, text=True).stdout)
    is_right = all(criterion(answer) for criterion in ALL_CRITERIA[fault])
    if not is_right:
        print(f"{capture.name}: {answer.summary}\n  {answer.causes[:1]}, episodes {answer.episodes}", file=sys.stderr)
    return is_right


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="the runs of each fault with each number of threads")
    parser.add_argument("--faults", nargs="+", choices=ALL_CRITERIA, default=list(CRITERIA), metavar="FAULT")
    parser.add_argument(
        "--others", dest="faults", action="store_const", const=list(OTHER_CRITERIA), help="the other faults"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="the runtime's threads")
    parser.add_argument("--captures", type=Path, help="a folder that keeps the captures; those in it are judged again")
    parser.add_argument("--service", type=Path, default=HERE / "target/release/causes")
    parser.add_argument("--command", type=Path, default=HERE.parents[1] / "target/release/tracing-timeline")
    arguments = parser.parse_args()
    for program in (arguments.service, arguments.command):
        if not program.is_file():
            parser.error(f"there is no {program}; README.md says how to build it")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print("| Fault |", " | ".join(f"Threads: {threads}" for threads in arguments.threads), "|")
    print("|---|" + "--:|" * len(arguments.threads))
    has_passed = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.captures or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for fault in arguments.faults:
            cells = []
            for threads in arguments.threads:
                captures = [folder / f"{fault}-{threads}-{run}.timelinez" for run in range(arguments.runs)]
                right = sum(trial(arguments, fault, threads, capture) for capture in captures)
                has_passed &= right >= REQUIRED_SHARE * arguments.runs
                cells.append(f"{right} of {arguments.runs}")
            print(f"| `{fault}` |", " | ".join(cells), "|", flush=True)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
