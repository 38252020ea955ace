// Numbers as text, elements, and charts. The program's text only ever goes into text nodes and attribute values.

const digits = (number) => number.toFixed((Math.abs(number) < 99.95) + (Math.abs(number) < 9.995));
const count = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 }).format;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const inFull = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 15 }).format;
const percent = (part) => `${(100 * part).toFixed(1)}%`;

function time(nanos) {
  if (nanos === null) return "–";
  if (nanos < 999.5) return nanos ? `${Math.round(nanos)} ns` : "0";
  const units = [["µs", 1e3, 999.5], ["ms", 1e6, 999.5], ["s", 1e9, 999.5], ["min", 6e10, 120], ["h", 3.6e12, 48]];
  const [unit, size] = units.find(([, size, end]) => nanos / size < end) ?? ["d", 8.64e13];
  return `${digits(nanos / size)} ${unit}`;
}

function amount(number) {
  const size = Math.abs(number);
  if (size >= 1e15 || (size && size < 1e-3)) return number.toExponential(1);
  return compact(number).replace("K", "k").replace("B", "G");
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child !== null));
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (...text) => html("p", { class: "quiet" }, text);

// Each scale gives a value's place from 0 to 1, and has the values to label.
function linearScale(low, high, label) {
  if (!(high > low)) high = low + Math.max(1, Math.abs(low));
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const ticks = [0, 1, 2, 3, 4].map((index) => (Math.ceil(low / step) + index) * step).filter((tick) => tick <= high);
  return { at: (value) => (value - low) / (high - low), ticks, label };
}

function logScale(low, high) {
  const at = (value) => Math.log(Math.max(value, low) / low) / Math.log(high / low);
  const within = (factors, stride) =>
    Array.from({ length: 20 }, (_, power) => (power % stride ? [] : factors.map((factor) => factor * 10 ** power)))
      .flat()
      .filter((tick) => tick >= low && tick <= high);
  const choices = [[[1, 1.5, 2, 3, 5, 7], 1], [[1, 2, 5], 1], [[1, 3], 1], [[1], 1], [[1], 2], [[1], 3], [[1], 6]];
  return { at, ticks: choices.map((choice) => within(...choice)).find((ticks) => ticks.length <= 5), label: roundTime };
}

const roundTime = (nanos) => time(nanos).replace(/(\.\d*?)0+ /, "$1 ").replace(". ", " ");

// `draw` is given the two scales in pixels, and a maker of strips that show a text under the pointer.
function chart(caption, across, up, draw, ...note) {
  const [left, top, width, height] = [50, 6, 300, 120];
  const x = (value) => left + width * across.at(value);
  const y = (value) => top + height * (1 - up.at(value));
  const strip = (from, to, text) =>
    svg("rect", { class: "hover", x: x(from), y: top, width: x(to) - x(from), height }, svg("title", {}, text));
  const rows = up.ticks.map((tick) => [
    svg("line", { class: "grid", x1: left, x2: left + width, y1: y(tick), y2: y(tick) }),
    svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, up.label(tick)),
  ]);
  const columns = across.ticks.map((tick) =>
    svg("text", { x: x(tick), y: top + height + 16, "text-anchor": "middle" }, across.label(tick)));
  const floor = svg("line", { class: "grid", x1: left, x2: left + width, y1: top + height, y2: top + height });
  const picture = svg("svg", { viewBox: "0 0 370 148", role: "img", "aria-label": caption }, rows, floor, columns, draw(x, y, strip));
  return html("figure", {}, html("figcaption", {}, caption), picture, quiet(...note));
}

function histogram(caption, { low, high, counts, ...figures }) {
  const edge = (bar) => low * (high / low) ** (bar / counts.length);
  const up = linearScale(0, Math.max(4, ...counts), amount);
  const bars = (x, y, strip) =>
    counts.map((calls, bar) => {
      const [from, to] = [edge(bar), edge(bar + 1)];
      // A single slow call among millions must still show.
      const height = calls && Math.max(y(0) - y(calls), 2);
      return [
        svg("rect", { class: "bar", x: x(from), y: y(0) - height, width: x(to) - x(from) - 1, height }),
        strip(from, to, `${time(from)} to ${time(to)}: ${count(calls)}`),
      ];
    });
  const note = ["min", "p50", "mean", "p90", "p99", "max"].map((name) => `${name} ${time(figures[name])}`.replaceAll(" ", "\u00a0"));
  return chart(caption, logScale(low, high), up, bars, note.join(" · "));
}

// Each point is a slice of the run, its calls, and their p50, p99 and maximum.
function wallOverTime(points, { elapsed, slices }) {
  const at = (slice) => (slice * elapsed) / slices;
  const low = Math.max(1, Math.min(...points.map((point) => point[2])));
  const up = logScale(low / 1.5, 1.5 * Math.max(low, ...points.map((point) => point[4])));
  const lines = (x, y, strip) => {
    const place = (point, column) => `${x(at(point[0] + 0.5))} ${y(point[column])}`;
    const dots = (name, column) => svg("path", { class: `${name} dots`, d: points.map((point) => `M${place(point, column)}h0`).join("") });
    const tip = ([slice, calls, p50, p99, max]) =>
      strip(at(slice), at(slice + 1), `at ${time(at(slice))}: ${count(calls)} calls, p50 ${time(p50)}, p99 ${time(p99)}, max ${time(max)}`);
    return [dots("max", 4), dots("p99", 3), dots("p50", 2), points.map(tip)];
  };
  const key = ["p50", "p99", "max"].map((name) => html("span", { class: name }, `● ${name} `));
  return chart("Wall time over the run", linearScale(0, elapsed, roundTime), up, lines, key, "of the calls that began then");
}

// Each point is a slice of the run with the lowest, highest and last value in it.
function counterOverTime({ name, unit, kind, description, points }, { elapsed, slices }) {
  const at = (slice) => (slice * elapsed) / slices;
  const up = linearScale(Math.min(0, ...points.map((point) => point[1])), Math.max(0, ...points.map((point) => point[2])), amount);
  const withUnit = (value) => `${inFull(value)}${unit ? ` ${unit}` : ""}`;
  const lines = (x, y, strip) => {
    const middle = (slice) => x(at(slice + 0.5));
    const steps = points.map(([slice, , , last], index) => (index ? `H${middle(slice)}V${y(last)}` : `M${middle(slice)} ${y(last)}`));
    return [
      svg("path", { class: "range", d: points.map(([slice, low, high]) => `M${middle(slice)} ${y(low)}V${y(high)}`).join("") }),
      svg("path", { class: "p50", d: `${steps.join("")}H${x(elapsed)}` }),
      svg("path", { class: "p50 dots", d: `M${x(elapsed)} ${y(points.at(-1)[3])}h0` }),
      points.map(([slice, , , last]) => strip(at(slice), at(slice + 1), `at ${time(at(slice + 1))}: ${withUnit(last)}`)),
    ];
  };
  const last = points.at(-1)[3];
  const note = [kind === "histogram" ? `${count(last)} samples` : `${withUnit(last)} at the end`, description];
  return chart(name, linearScale(0, elapsed, roundTime), up, lines, note.filter(Boolean).join(" · "));
}

