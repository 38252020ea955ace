// The parts of the page.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const search = byId("search");
const matches = (...texts) => texts.some((text) => text.toLowerCase().includes(search.value.trim().toLowerCase()));
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
const meter = (part) => html("span", { class: "meter" }, html("i", { style: `width: ${percent(Math.min(part, 1))}` }));
const someOf = (shown, all, what) => (shown < all ? `The page has ${count(shown)} of the ${count(all)} ${what}. ` : "");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// A heading that starts with "<" puts its column to the left.
function table(headings, rows, attributes = {}) {
  const align = (column) => ({ class: headings[column].startsWith("<") ? "left" : null });
  const head = html("tr", {}, headings.map((text, column) => html("th", align(column), text.replace("<", ""))));
  const cell = (content, column) => (content instanceof HTMLTableCellElement ? content : html("td", align(column), content));
  const body = rows.map((cells) => html("tr", {}, cells.map(cell)));
  return html("div", { class: "scroll" }, html("table", attributes, html("thead", {}, head), html("tbody", {}, body)));
}

function showHeader() {
  document.title = `${run.process ?? "A run"} · tracing-timeline`;
  byId("title").textContent = run.process ?? "A run";
  const started = new Date(run.startedMs ?? NaN).toJSON()?.replace("T", " ").replace(/\..*/, " UTC");
  const facts = [started, `pid ${run.pid}`, time(run.elapsed), `${plural(run.calls, "call")} in ${plural(run.allSections, "section")}`];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  byId("warnings").append(...run.warnings.map((warning) => html("li", {}, withCode(warning))));
  const link = (section) => html("a", { href: `#${section.id}` }, section.querySelector("h2").textContent);
  byId("contents").append(...[...document.querySelectorAll("section:not([hidden])")].map(link));
}

function waterfall({ start, wall, steps, eventsLeftOut }) {
  const part = (nanos) => `${100 * Math.min(nanos / (wall || 1), 1)}%`;
  const bar = (from, to, kind) => html("i", { class: kind, style: `left: ${part(from)}; width: ${part(Math.min(to, wall) - from)}` });
  const lane = (...bars) => html("td", { class: "lane" }, html("div", {}, bars));
  const label = (depth, text, fields, kind = null) =>
    html("td", { style: `padding-left: ${8 + 14 * depth}px`, title: `${text} ${fields}` },
      html("span", { class: kind }, text), " ", html("span", { class: "quiet" }, fields));
  const rows = steps.flatMap((step) => [
    [
      label(step.depth, step.name, step.fields),
      time(step.start), step.wall === null ? "open" : time(step.wall), time(step.self), time(step.critical || null),
      lane(bar(step.start, step.end, null), ...step.work.map(([from, to]) => bar(from, to, "work"))),
    ],
    ...step.events.map((event) => [
      label(step.depth + 1, `${event.level} ${event.text}`, event.fields, event.level),
      time(event.time), "", "", "", lane(html("i", { class: "event", style: `left: ${part(event.time)}` })),
    ]),
    ...(step.leftOut ? [[label(step.depth + 1, "", `… and ${plural(step.leftOut, "shorter call")}`), "", "", "", time(step.criticalLeftOut || null), ""]] : []),
  ]);
  const key = html("span", { class: "quiet" }, html("i", { class: "key work" }), "self time", html("i", { class: "key" }), "waiting, or in a child");
  return [
    html("div", { class: "head" }, html("h3", {}, `The slowest call: ${time(wall)}, at ${time(start)}`), key),
    table(["call", "start", "wall", "self", "critical", ""], rows, { class: "waterfall" }),
    eventsLeftOut ? quiet(`… and ${plural(eventsLeftOut, "more event")}`) : null,
  ];
}

function showTails() {
  byId("slow").hidden = !run.tails.length;
  for (const tail of run.tails) {
    const causes = tail.causes.map((cause) => [
      withCode(cause.what), [time(cause.extra), meter(cause.extra / tail.causes[0].extra)], time(cause.slow), time(cause.typical),
      `${count(cause.slowCalls)} / ${count(cause.typicalCalls)}`,
    ]);
    const markers = tail.markers.map((marker) => html("li", {}, withCode(marker)));
    byId("slow").append(
      html("div", { class: "tail" },
        html("p", { class: "summary" }, withCode(tail.summary)),
        [tail.basis, ...tail.warnings].filter(Boolean).map((text) => quiet(text)),
        html("div", { class: "pair" },
          causes.length ? table(["on the critical path", "extra", "slow", "typical", "calls"], causes) : null,
          markers.length ? html("div", {}, html("h3", {}, "More common in slow calls than in the others"), html("ul", {}, markers)) : null),
        tail.worst && waterfall(tail.worst)));
  }
}

function showDetail(section) {
  const { wall, interval, overTime } = section.charts ?? {};
  const charts = [
    wall ? histogram("Wall time", wall) : null,
    overTime?.length ? wallOverTime(overTime, run) : null,
    interval ? histogram(`Interval between starts${section.isGroup ? ", of all groups" : ""}`, interval) : null,
  ];
  const lack = section.charts ? "None of its calls has ended." : "Only the largest sections have charts here. `tracing-timeline report --section` draws any.";
  byId("detail").replaceChildren(
    html("h3", {}, `${section.name} `, html("span", { class: "quiet" }, section.place)),
    charts.some(Boolean) ? html("div", { class: "charts" }, charts) : quiet(withCode(lack)));
}

// Gives the function that draws the table again.
function showSections() {
  const MOST_ROWS = 300;
  const columns = [
    ["name", "The span's name, with its group", (name) => html("button", { title: name }, name)],
    ["calls", "Calls that have ended", count],
    ["open", "Calls that have not ended", count],
    ["errors", "Calls with an ERROR event", count],
    ["self", "Thread time in it and in no child", time],
    ["share", "Its part of all self time", (share) => [percent(share), meter(share)]],
    ["busy", "Thread time in it, with its children", time],
    ["idle", "Wall time with no thread in it", time],
    ["wall", "From begin to end, summed", time],
    ["p50", "The median wall time", time],
    ["p99", "The 99th percentile of wall time", time],
    ["max", "The longest wall time", time],
    ["rate", "Calls a second", (rate) => (rate === null ? "–" : `${amount(rate)}/s`)],
  ].filter(([key]) => !["open", "errors"].includes(key) || run.sections.some((section) => section[key]));
  run.sections.forEach((section) => (section.share = section.self / (run.selfTime || 1)));
  let [sortKey, direction, chosen] = ["self", -1, null];

  const headings = columns.map(([key, title]) => {
    const click = () => {
      [sortKey, direction] = [key, key === sortKey ? -direction : key === "name" ? 1 : -1];
      draw();
    };
    return html("th", { "data-key": key, title, click }, html("button", {}, key === "name" ? "section" : key));
  });
  byId("table").tHead.append(html("tr", {}, headings));

  function choose(section, row) {
    byId("table").querySelector("[aria-current]")?.removeAttribute("aria-current");
    row.setAttribute("aria-current", "true");
    showDetail((chosen = section));
  }

  function draw() {
    const order = (a, b) => (sortKey === "name" ? a.name.localeCompare(b.name) : (a[sortKey] ?? -1) - (b[sortKey] ?? -1));
    const found = run.sections.filter((section) => matches(section.name, section.place)).sort((a, b) => direction * order(a, b));
    const shown = found.slice(0, MOST_ROWS);
    const rows = shown.map((section) =>
      html("tr", { click: (event) => choose(section, event.currentTarget) }, columns.map(([key, , show]) => html("td", {}, show(section[key])))));
    byId("table").tBodies[0].replaceChildren(...rows);
    for (const heading of headings) {
      heading.ariaSort = heading.dataset.key !== sortKey ? null : direction > 0 ? "ascending" : "descending";
    }
    const index = shown.includes(chosen) ? shown.indexOf(chosen) : Math.max(shown.findIndex((section) => section.calls), 0);
    if (shown.length) choose(shown[index], rows[index]);
    byId("detail").hidden = !shown.length;
    byId("table-note").textContent = [
      run.sections.length ? (found.length ? "" : "No section matches. ") : "The capture has no spans. ",
      found.length > MOST_ROWS ? `These are the first ${MOST_ROWS} of ${count(found.length)}: search or sort for others. ` : "",
      someOf(run.sections.length, run.allSections, "sections"),
    ].join("");
  }
  return draw;
}

// Gives the function that draws the graph again.
function showFlame() {
  const [ROW, MOST_ROWS, NARROWEST] = [22, 200, 0.001];
  const root = { name: "all", self: 0, wall: 0, parent: null, children: [] };
  const path = [root];
  for (const [depth, name, calls, self, wall] of run.frames) {
    path[depth + 1] = { name, calls, self, wall, parent: path[depth], children: [] };
    path[depth].children.push(path[depth + 1]);
    if (!depth) [root.self, root.wall] = [root.self + self, root.wall + wall];
  }
  const hue = (name) => [...name.split("[")[0]].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 7) % 360;
  // Calls that are made by hand have no thread time.
  let [weight, zoomed] = [root.self ? "self" : "wall", root];

  function draw() {
    if (!zoomed[weight]) zoomed = root;
    const buttons = [];
    const add = (frame, row, left, width, kind) => {
      const share = `${time(frame[weight])}, ${percent(frame[weight] / (root[weight] || 1))}`;
      const title = `${frame.name}: ${share}${frame.calls ? `, ${plural(frame.calls, "call")}` : ""}`;
      const style = `top: ${row * ROW}px; left: ${100 * left}%; width: ${100 * width}%; --hue: ${hue(frame.name)}`;
      const click = () => {
        zoomed = frame;
        draw();
      };
      buttons.push(html("button", { class: kind, title, style, click }, width > 0.015 ? `${frame.name} · ${time(frame[weight])}` : ""));
    };
    const above = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) above.push(frame);
    // Of a long way down, the root and the nearest frames are enough to get back.
    above.splice(20, above.length - 21);
    above.reverse().forEach((frame, row) => add(frame, row, 0, 1, "above"));
    let [level, row] = [[[zoomed, 0]], above.length];
    for (; level.length && row < MOST_ROWS; row++) {
      level = level.flatMap(([frame, left]) => {
        const width = (of) => of[weight] / (zoomed[weight] || 1);
        add(frame, row, left, frame === root ? 1 : width(frame), frame === root ? "above" : matches(frame.name) ? null : "unmatched");
        const children = frame.children.filter((child) => width(child) >= NARROWEST).sort((a, b) => b[weight] - a[weight]);
        return children.map((child) => [child, (left += width(child)) - width(child)]);
      });
    }
    byId("frames").replaceChildren(...buttons);
    byId("frames").style.height = `${row * ROW}px`;
  }

  for (const radio of document.getElementsByName("weight")) {
    radio.checked = radio.value === weight;
    radio.addEventListener("change", () => {
      weight = radio.value;
      draw();
    });
  }
  byId("flame").hidden = !run.frames.length;
  byId("flame-note").textContent = `Click a frame to zoom in, and one above it to zoom out. ${someOf(run.frames.length, run.allFrames, "paths")}`;
  return draw;
}

function showLists() {
  const plots = (isBuiltIn) =>
    html("div", { class: "charts" }, run.counters.filter((counter) => counter.isBuiltIn === isBuiltIn).map((counter) => counterOverTime(counter, run)));
  const [own, builtIn] = [plots(false), plots(true)];
  byId("counters").hidden = !run.counters.length;
  byId("counters").append(own);
  if (builtIn.firstChild) byId("counters").append(html("details", {}, html("summary", {}, `${builtIn.childElementCount} built in`), builtIn));
  byId("counters").append(quiet(someOf(run.counters.length, run.allCounters, "counters")));

  const events = run.events.map((event) => [event.name, count(event.count), html("span", { class: event.level }, event.level), event.place]);
  byId("events").hidden = !events.length;
  byId("events").append(table(["event", "count", "<level", "<where"], events), quiet(someOf(events.length, run.allEvents, "kinds of event")));

  const open = run.open.map((call) => [call.name, time(call.age), String(call.thread), call.fields]);
  const facts = [
    run.allOpen ? `${plural(run.allOpen, "span")} had not ended when the capture did.` : "Every span has ended.",
    run.lost ? `The timeline lost ${plural(run.lost, "record")}.` : "No record was lost.",
  ];
  byId("open").append(html("p", {}, facts.join(" ")));
  if (open.length) byId("open").append(table(["span", "age", "thread", "<fields"], open), quiet(someOf(open.length, run.allOpen, "open spans")));
}

showTails();
showLists();
for (const draw of [showSections(), showFlame()]) {
  draw();
  search.addEventListener("input", draw);
}
showHeader();
