"""Asks Perfetto's trace processor about both trace formats. Usage: check_traces.py FOLDER PERFETTO_DIR"""

import json
import subprocess
import sys
from pathlib import Path

folder, perfetto = Path(sys.argv[1]), sys.argv[2]
MS = 1_000_000
HOSTILE = "</script><img src=x onerror=alert(1)>;\n 7"
CALLS = "select * from slice where name not like '% (entered)'"
COMPLAINTS = "select name, value from stats where severity != 'info' and value > 0"
# The importer forgives a slice that sticks out of the one around it, so ask.
STICKING_OUT = """select child.name from slice child join slice parent on child.parent_id = parent.id
    where child.ts < parent.ts or (parent.dur >= 0 and child.ts + child.dur > parent.ts + parent.dur)"""


def check(trace, expectations):
    """Each query must give its rows."""
    script = Path(__file__).with_name("perfetto_sql.mjs")
    expectations = {COMPLAINTS: [], STICKING_OUT: [], **expectations}
    lines = subprocess.check_output(["node", script, perfetto, trace, *expectations], text=True, timeout=120)
    for (query, expected), line in zip(expectations.items(), lines.splitlines(), strict=True):
        found = [tuple(row.values()) for row in json.loads(line)]
        if found != expected:
            sys.exit(f"{trace.name}: {query}\n  gave     {found}\n  expected {expected}")


for extension, args, counters in [("pftrace", "debug", ["bytes", "load"]), ("json", "args", ["bytes B", "load value"])]:
    # This release of Perfetto leaves JSON's escapes in a slice's name.
    flush = f"flush[{json.dumps(HOSTILE)[1:-1] if extension == 'json' else HOSTILE}]"
    arguments = lambda *names: ", ".join(f"extract_arg(arg_set_id, '{args}.{name}') {name}" for name in names)
    check(
        folder / f"specimen.{extension}",
        {
            f"select name, depth, ts, dur from ({CALLS}) order by ts, name": [
                ("main", 0, 0, -1),
                ("parse", 2, 0, 10 * MS),
                ("request", 0, 0, 50 * MS),
                ("fetch", 1, 10 * MS, 20 * MS),
                ("fetch", 0, 20 * MS, 20 * MS),
                (flush, 0, 50 * MS, 10 * MS),
                ("gave up", 2, 50 * MS, 0),
            ],
            "select slice.depth, ts, dur from slice join thread_track on track_id = thread_track.id"
            " join thread using (utid) where slice.name = 'fetch (entered)' and thread.name = 'main' order by ts": [
                (2, 28 * MS, 2 * MS),
                (2, 38 * MS, 2 * MS),
            ],
            f"select {arguments('id', 'user', 'part', 'status', 'ok')} from slice where name = 'request'": [
                (7, "größe", 0.5, 504, 0)
            ],
            f"select {arguments('long', 'below')} from slice where name = 'main'": [(200 * "x", -3)],
            f"select {arguments('tries')} from slice where name = 'gave up'": [(3,)],
            "select a.name cause, b.name effect from flow join slice a on slice_out = a.id"
            " join slice b on slice_in = b.id": [("request", flush)],
            "select name, max(value) from counter join counter_track on track_id = counter_track.id"
            f" where name in {tuple(counters)} group by 1 order by 1": list(zip(counters, [1024, 0.25])),
            "select name from process where name is not null": [("specimen",)],
        },
    )

    # A real program, against the statistics that its recorder kept.
    report = json.loads((folder / "shop.report").read_text())
    sections = sorted(report["sections"], key=lambda section: section["name"])
    names = tuple(section["name"] for section in sections)
    threads = "select s.* from slice s join thread_track t on track_id = t.id join thread using (utid) where tid < 1e9"
    check(
        folder / f"shop.{extension}",
        {
            f"select name, count(*), sum(dur), max(dur) from slice where name in {names} group by 1 order by 1": [
                (section["name"], section["calls"], section["wall"]["sum_ns"], section["wall"]["max_ns"])
                for section in sections
            ],
            f"select replace(name, ' (entered)', '') section, sum(dur), min(depth), max(depth) from ({threads})"
            f" where section in {names} group by 1 order by 1": [
                (section["name"], section["busy_ns"], *2 * [{"request": 0, "query": 2}.get(section["name"], 1)])
                for section in sections
            ],
            "select name, count(*) from slice where name in ('order placed', 'token not cached') group by 1": [
                ("order placed", 1000),
                ("token not cached", 17),
            ],
        },
    )
