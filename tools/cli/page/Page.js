// Draws the page of `tenweld explain` from its data. A model's names only ever become text nodes.

"use strict";

const { model, times } = JSON.parse(document.getElementById("data").textContent);
const kernels = new Map(model.kernels.map((kernel, number) => [kernel.name, { ...kernel, number }]));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const totalSeconds = sum(times.kernels.map((work) => work.seconds));
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function scaled(amount, units) {
  let step = 0;
  for (; amount >= 999.5 && step + 1 < units.length; ++step) amount /= 1000;
  return `${Number(amount.toPrecision(3))} ${units[step]}`;
}
const bytes = (amount) => scaled(amount, ["bytes", "kB", "MB", "GB"]);
const duration = (seconds) => scaled(seconds * 1e6, ["µs", "ms", "s"]);
const percent = (share) => (share < 0.005 ? "<1%" : `${(100 * share).toFixed(0)}%`);

// Steps of the golden angle keep neighbouring hues apart. Those that come close differ in shade.
function colourOf(name) {
  const number = kernels.get(name)?.number;
  if (number === undefined) return "#999";
  return `hsl(${(210 + number * 137.5) % 360} 65% ${[50, 34, 68][number % 3]}%)`;
}
const swatch = (name) => html("span", { class: "swatch", style: `background: ${colourOf(name)}` });

// Folding

const longestLayer = 512;
const fewestHiddenSteps = 4;

// Splits the steps into runs of `count` equal stretches, each of `length` steps.
function findRuns(steps) {
  const keys = steps.map((step) => `${step.label}\n${step.type}`);
  const runs = [];
  for (let begin = 0; begin < keys.length; ) {
    let best = { begin, length: 1, count: 1, isFolded: true };
    let mostHidden = fewestHiddenSteps - 1;
    for (let length = 1; length <= longestLayer; ++length) {
      let end = begin + length;
      while (end < keys.length && keys[end] === keys[end - length]) ++end;
      const count = Math.floor((end - begin) / length);
      if (length * (count - 1) > mostHidden) {
        mostHidden = length * (count - 1);
        best = { ...best, length, count };
      }
    }
    runs.push(best);
    begin += best.length * best.count;
  }
  return runs;
}

// The graphs

const rowHeight = 22;
const dotX = 72;
const mostOpsInRow = 3;

// A graph with a row for each step, and its edges as arcs in the margin.
class Flow {
  // `launchesOf` gives the steps of `model.after` that a step belongs to.
  constructor(id, launchesOf) {
    this.element = byId(id);
    this.steps = model[id];
    this.launchesOf = launchesOf;
    this.runs = findRuns(this.steps);
    this.marked = [];
    this.draw();
  }

  draw() {
    this.rows = [];
    // A hidden step has the row of its like in the first stretch.
    this.rowOf = [];
    const shown = [];
    for (const run of this.runs) {
      if (run.count > 1) this.rows.push(this.foldRow(run));
      for (let offset = 0; offset < run.length * run.count; ++offset) {
        const index = run.begin + offset;
        if (run.isFolded && offset >= run.length) {
          this.rowOf[index] = this.rowOf[index - run.length];
        } else {
          shown.push(index);
          this.rowOf[index] = this.rows.push(this.stepRow(index, run)) - 1;
        }
      }
    }
    this.element.replaceChildren();
    fill(this.element, {}, [this.edges(shown), this.rows]);
    this.mark(this.marked);
  }

  foldRow(run) {
    const action = run.isFolded ? "show all" : "show the first only";
    const row = html("button", { class: "row fold", "aria-expanded": !run.isFolded },
      `${run.count} × the next ${run.length === 1 ? "step" : `${run.length} steps`}: ${action}`);
    row.onclick = () => {
      run.isFolded = !run.isFolded;
      this.draw();
    };
    return row;
  }

  stepRow(index, run) {
    const { label, names, type } = this.steps[index];
    // Exporters put the module's path first, so the end of a name says the most.
    const first = (names[0] ?? "").replace(/^.{2,}(.{36})$/su, "…$1");
    // A node such as LayerNorm is many ops.
    const ops = label.split(", ");
    const row = html("button",
      { class: run.count > 1 ? "row repeated" : "row", title: [label, ...names, type].join("\n") },
      html("b", {}, ops.length > mostOpsInRow ? `${ops.length} ops` : label),
      html("span", { class: "name dim" }, names.length > 1 ? `${first} +${names.length - 1}` : first),
      html("code", { class: "dim" }, type));
    row.onclick = () => select(this.launchesOf(index));
    return row;
  }

  edges(shown) {
    const yOf = (index) => (this.rowOf[index] + 0.5) * rowHeight;
    const arcs = shown.flatMap((index) => this.steps[index].operands.map((operand) => {
      const [from, to] = [yOf(operand), yOf(index)];
      const x = dotX - Math.min(90, 18 * Math.log2(Math.max(1, (to - from) / rowHeight)));
      return svg("path", { d: `M${dotX} ${from}C${x} ${from} ${x} ${to} ${dotX} ${to}` });
    }));
    const dots = shown.map((index) => svg("circle", {
      cx: dotX, cy: yOf(index), r: 5, fill: colourOf(model.after[this.launchesOf(index)[0]]?.label),
    }));
    return svg("svg", { width: dotX + 8, height: this.rows.length * rowHeight }, arcs, dots);
  }

  mark(launches) {
    this.marked = launches;
    for (const row of this.rows) row.classList.remove("marked");
    this.rowOf.forEach((row, index) => {
      if (this.launchesOf(index).some((launch) => launches.includes(launch)))
        this.rows[row].classList.add("marked");
    });
  }
}

const flows = [
  new Flow("before", (index) => model.before[index].launches),
  new Flow("after", (index) => (model.after[index].kind === "work" ? [index] : [])),
];

function select(launches) {
  for (const flow of flows) flow.mark(launches);
  const step = model.after[launches[0]];
  byId("selection").replaceChildren(...(step ? [linkTo(step.label), factsOf(step)] : []));
}

// Kernels

function linkTo(name) {
  const id = `kernel-${kernels.get(name).number}`;
  const link = html("a", { href: `#${id}` }, swatch(name), name);
  link.onclick = () => { byId(id).open = true; };
  return link;
}

function factsOf(launch) {
  const kernel = kernels.get(launch.label);
  const fact = (term, text) => [html("dt", {}, term), html("dd", {}, text)];
  return html("dl", { class: "facts" },
    launch.names.length ? fact("nodes", launch.names.join(", ")) : [],
    fact("schedule", html("code", {}, kernel.schedule)),
    fact("saves", `${bytes(kernel.saved_bytes)} of reading and writing, in all its launches`),
    kernel.not_fused.flatMap(({ node, readers, reason }) =>
      fact("not fused", `with ${readers.join(", ")}${node && `, after ${node}`}: ${reason}`)));
}

function drawKernels() {
  const listing = (title, text) =>
    html("details", {}, html("summary", {}, title), html("pre", {}, text));
  for (const kernel of kernels.values()) {
    const count = kernel.launches.length;
    const work = times.kernels.find((each) => each.kernel === kernel.name);
    const time = work ? `, ${duration(work.seconds)}` : "";
    byId("kernels").append(html("details", { class: "kernel", id: `kernel-${kernel.number}` },
      html("summary", {}, swatch(kernel.name), html("b", {}, kernel.name),
        html("span", { class: "dim" }, ` ${count} ${count === 1 ? "launch" : "launches"}${time}`)),
      factsOf(model.after[kernel.launches[0]]),
      listing("IR", kernel.ir), listing("Assembly", kernel.assembly)));
  }
}

// Charts

const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const gridLine = (x1, y1, x2, y2) => svg("line", { class: "grid", x1, y1, x2, y2 });

// A logarithmic axis over whole powers of ten.
function logAxis(values, start, end) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, step) => Number(`1e${low + step}`)),
    at: (value) => start + ((end - start) * (Math.log10(value) - low)) / (high - low),
  };
}

const mostLabels = 8;

// Names the first dots. Each label goes away from the roof, and further if another is in the way.
// It ends to the left of all dots nearby, so that none of them, and no leader, covers it.
function labelDots(dots) {
  const [height, width] = [13, 70];
  const placed = [];
  return dots.slice(0, mostLabels).flatMap(({ kernel, cx, cy, r, isAboveRoof }) => {
    const nearby = dots.filter((dot) => Math.abs(dot.cx - cx) < width);
    const x = Math.min(...nearby.map((dot) => dot.cx - dot.r)) - 6;
    let y = isAboveRoof ? cy - r : cy + r + height;
    while (placed.some((other) => Math.abs(other.x - x) < width && Math.abs(other.y - y) < height))
      y += isAboveRoof ? -1 : 1;
    placed.push({ x, y });
    return [svg("line", { class: "leader", x1: cx, y1: cy, x2: x + 2, y2: y - 4 }),
            label(x, y, "end", kernel)];
  });
}

function drawRoofline() {
  const points = times.kernels.filter((work) => work.flops_per_second > 0 && work.bytes > 0)
    .map((work) => ({ ...work, x: work.flops / work.bytes, y: work.flops_per_second / 1e9 }));
  if (points.length === 0) return byId("roofline").append("No kernel has a product.");
  // Only a CPU has measured ceilings.
  const peak = times.ceilings?.flops_per_second / 1e9;
  const bandwidth = times.ceilings?.bytes_per_second / 1e9;
  const all = peak ? [...points, { x: peak / bandwidth, y: peak }] : points;
  const [left, right, top, bottom] = [56, 620, 12, 340];
  const x = logAxis(all.map((point) => point.x), left, right);
  const y = logAxis(all.map((point) => point.y), bottom, top);
  const chart = svg("svg", { class: "chart", viewBox: "0 0 640 380" },
    x.ticks.flatMap((tick) => [gridLine(x.at(tick), top, x.at(tick), bottom),
                               label(x.at(tick), bottom + 15, "middle", `${tick}`)]),
    y.ticks.flatMap((tick) => [gridLine(left, y.at(tick), right, y.at(tick)),
                               label(left - 6, y.at(tick) + 4, "end", `${tick}`)]),
    label((left + right) / 2, bottom + 34, "middle", "flops for each byte"),
    fill(label(-(top + bottom) / 2, 12, "middle", "GFLOP/s"), { transform: "rotate(-90)" }, []));
  if (peak) {
    const start = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
    const corners = [x.at(start), y.at(start * bandwidth), x.at(peak / bandwidth), y.at(peak),
                     right, y.at(peak)];
    chart.append(svg("polyline", { class: "roof", points: corners.join(" ") }),
      label(left + 6, top + 14, "start",
        `roof: ${peak.toFixed(0)} GFLOP/s in f32, ${bandwidth.toFixed(0)} GB/s copying`));
  }
  const dots = points.map((point) => ({
    ...point, cx: x.at(point.x), cy: y.at(point.y), isAboveRoof: point.y > peak,
    r: Math.max(3, 18 * Math.sqrt(point.seconds / totalSeconds)),
  }));
  fill(chart, {}, [labelDots(dots), dots.map(({ kernel, cx, cy, r, ...dot }) =>
    svg("circle", { cx, cy, r, fill: colourOf(kernel), opacity: 0.8, stroke: "Canvas" },
      svg("title", {}, `${kernel}: ${dot.y.toFixed(1)} GFLOP/s, ${duration(dot.seconds)}`)))]);
  byId("roofline").append(chart);
}

function drawTimes() {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const rate = (perSecond) => (perSecond > 0 ? (perSecond / 1e9).toFixed(1) : "");
  fill(byId("times"), {}, [
    row("th", ["kernel", "time", "share", "GFLOP/s", "GB/s", times.ceilings ? "of the roof" : ""]),
    times.kernels.map((work) => row("td", [
      linkTo(work.kernel), duration(work.seconds), percent(work.seconds / totalSeconds),
      rate(work.flops_per_second), rate(work.bytes_per_second),
      times.ceilings ? percent(work.share_of_ceiling) : ""])),
  ]);
}

function drawPlan() {
  const total = sum(model.slots);
  if (total === 0) return byId("plan").append("No tensor passes from one launch to another.");
  const [left, right, top, bottom] = [64, 1300, 8, 260];
  const launches = model.after.filter((step) => step.kind === "work").length;
  const first = model.after.findIndex((step) => step.kind === "work");
  const xOf = (step) => left + ((right - left) * (step - first)) / launches;
  const yOf = (offset) => bottom - ((bottom - top) * offset) / total;
  const starts = [0];
  for (const size of model.slots) starts.push(starts.at(-1) + size);
  byId("plan").append(svg("svg", { class: "chart", viewBox: "0 0 1310 284" },
    starts.map((start) => gridLine(left, yOf(start), right, yOf(start))),
    label(left - 6, top + 4, "end", bytes(total)), label(left - 6, bottom, "end", "0"),
    label(left, bottom + 16, "start", "launch 1"), label(right, bottom + 16, "end", `launch ${launches}`),
    model.lifetimes.map((tensor) => {
      const step = model.after[tensor.first];
      const y = yOf(starts[tensor.slot] + tensor.bytes);
      return svg("rect", {
        x: xOf(tensor.first), width: xOf(tensor.last + 1) - xOf(tensor.first),
        y, height: yOf(starts[tensor.slot]) - y, fill: colourOf(step.label),
        stroke: "Canvas", "stroke-width": 0.5,
      }, svg("title", {},
        [`${bytes(tensor.bytes)} in slot ${tensor.slot}, from ${step.label}`, ...step.names].join("\n")));
    })));
}

function drawHeader() {
  document.title = byId("title").textContent = model.model;
  const threads = times.threads ? [`${times.threads} ${times.threads === 1 ? "thread" : "threads"}`] : [];
  byId("subtitle").textContent = [times.device, model.target, ...threads, ...model.sizes].join(" · ");
  const figures = {
    "median latency": duration(times.median_seconds),
    "kernels": model.kernels.length,
    "launches": sum(model.kernels.map((kernel) => kernel.launches.length)),
    "traffic saved by fusion": bytes(sum(model.kernels.map((kernel) => kernel.saved_bytes))),
    "arena": bytes(sum(model.slots)),
  };
  for (const [term, figure] of Object.entries(figures))
    byId("figures").append(html("div", {}, html("dt", {}, term), html("dd", {}, `${figure}`)));
}

drawHeader();
drawKernels();
drawRoofline();
drawTimes();
drawPlan();
