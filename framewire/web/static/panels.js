// The counts, the events and the graph. They know no particular stage.

import { $, html, show, svg } from "./common.js";

const MOST_TOTALS = 60; // rows for a stage
const LANE = 12; // pixels between the graph's branches
const ROW = 32; // as in page.css

const format = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 });
const words = (key) => key.replaceAll("_", " ");
const isTable = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

export const number = (value) => format.format(value);
export const clock = (seconds) =>
  [seconds / 3600, (seconds / 60) % 60, seconds % 60].map((n, i) => String(Math.floor(n)).padStart(i ? 2 : 1, "0")).join(":");
export const pairs = (values) =>
  Object.entries(values).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));

function text(value) {
  if (typeof value === "number") return number(value);
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

// Nested totals as headings and figures. Lists are series, which the report draws.
function totalRows(totals, path) {
  const entries = Object.entries(totals).filter(([key, value]) => key[0] !== "_" && value !== null);
  const figures = entries.filter(([, value]) => typeof value !== "object").map(([key, value]) => [words(key), text(value)]);
  const inner = entries.filter(([, value]) => isTable(value)).map(([key, value]) => totalRows(value, [...path, words(key)]));
  inner.sort((a, b) => (a[0]?.path.length ?? 0) - (b[0]?.path.length ?? 0));
  return [...(figures.length ? [{ path, figures: Object.fromEntries(figures) }] : []), ...inner.flat()];
}

export function showCounts(totals) {
  const found = Object.entries(totals).filter(([, own]) => !("engine" in own || "embedder" in own)); // Graph shows their work
  const groups = found.flatMap(([stage, own]) => totalRows(own, [stage]).slice(0, MOST_TOTALS));
  show($("totals"), groups, () => groups.flatMap(({ path, figures }) => [html("h3", {}, path.join(" › ")), html("dl", {}, ...pairs(figures))]));
}

export function showEvents(events) {
  const row = ({ type, time, wall_time, data }) => {
    const told = Object.entries(data).filter(([key]) => !/^time$|frame$/.test(key));
    const details = told.map(([key, value]) => `${words(key)}: ${text(value)}`);
    const when = wall_time ? new Date(wall_time * 1000).toLocaleTimeString() : clock(time);
    return html("li", {}, html("b", {}, words(type)), html("time", {}, when), html("small", {}, details.join(" · ").slice(0, 200)));
  };
  show($("events"), events, () => (events.length ? events.map(row).reverse() : [html("li", { class: "none" }, "None yet.")]));
}

// As in a commit graph: an edge that passes other stages takes a lane of its own.
function wires(stages) {
  const rows = new Map(stages.map((stage, row) => [stage.name, row]));
  const y = (row) => (row + 0.5) * ROW;
  const busyUntil = [];
  const paths = stages.flatMap((stage, to) =>
    stage.inputs.map((input) => {
      const from = rows.get(input);
      if (from === to - 1) return `M0 ${y(from)}V${y(to)}`;
      let lane = busyUntil.findIndex((row) => row <= from);
      if (lane < 0) lane = busyUntil.length;
      busyUntil[lane] = to;
      const x = -(lane + 1) * LANE;
      return `M0 ${y(from)}Q${x} ${y(from)} ${x} ${y(from + 0.5)}V${y(to - 0.5)}Q${x} ${y(to)} 0 ${y(to)}`;
    }),
  );
  const [width, height] = [busyUntil.length * LANE + 12, stages.length * ROW];
  const dots = stages.map((_, row) => svg("circle", { cy: y(row), r: 4 }));
  const box = { width, height, viewBox: `${6 - width} 0 ${width} ${height}`, "aria-hidden": true };
  return html("td", { rowspan: stages.length, class: "wires" }, svg("svg", box, svg("path", { d: paths.join("") }), ...dots));
}

export function showStages(stages, earlier, rate) {
  const spent = (stage) => stage?.busy_seconds ?? stage?.cpu_seconds ?? 0;
  const times = stages.map((stage, index) => {
    const frames = stage.frames - (earlier[index]?.frames ?? 0);
    return frames > 0 ? (1000 * (spent(stage) - spent(earlier[index]))) / frames : (1000 * spent(stage)) / (stage.frames || 1);
  });
  const loads = times.map((time, index) => time / stages[index].replicas);
  const most = Math.max(...loads);
  const rows = stages.map((stage, index) => {
    const isBottleneck = most > 0 && index === loads.indexOf(most);
    const bar = html("i", {});
    bar.style.width = `${(100 * loads[index]) / (most || 1)}%`;
    const name = html("th", { scope: "row", title: stage.inputs.length ? `from ${stage.inputs.join(", ")}` : "" }, stage.name);
    if (stage.replicas > 1) name.append(html("small", {}, ` ×${stage.replicas}`));
    if (stage.node) name.append(html("small", {}, ` on ${stage.node}`));
    if (stage.state === "down") name.append(html("span", { class: "pill bad" }, "down"));
    else if (isBottleneck) name.append(html("span", { class: "pill warn" }, "bottleneck"));
    const faults = [stage.dropped, stage.restarts ?? 0].map((n) => html("td", { class: n ? "warn" : "none" }, number(n)));
    const figures = [times[index].toFixed(2), rate(stage, earlier[index]).toFixed(1)].map((n) => html("td", {}, n));
    return html("tr", { class: isBottleneck ? "bottleneck" : "" }, name, html("td", { class: "wide" }, bar), ...figures, ...faults);
  });
  rows[0].prepend(wires(stages));
  $("stages").replaceChildren(...rows);
}
