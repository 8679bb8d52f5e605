"use strict";
// Draws `run`, a chart from page.go. Only the lanes and times in view are drawn.
// Text from the run goes through fillText and textContent, never into markup.

const SECOND = 1e9, AXIS = 24, LEFT = 104, RIGHT = 18, MAX_ROWS = 300;
const HEIGHTS = { steps: 54, writes: 28, controller: 28, broker: 24, disk: 38 };
const $ = (id) => document.getElementById(id);
const chart = $("chart"), canvas = chart.querySelector("canvas"), tip = $("tip");
const end = Math.max(run.End, 1e6), moves = run.Moves ?? [], byID = [];
const events = [];
let pen, colors, width, shown, from = 0, to = end;

for (const lane of run.Lanes) {
  byID[lane.ID] = lane;
  for (const list of ["Spans", "Marks", "Levels"]) lane[list] ??= [];
  lane.troubled = lane.Marks.some((m) => m.Class === "fault" || m.Class === "exit") ||
    lane.Spans.some((s) => s.Class === "impaired" || s.Class === "failed");
  for (const m of lane.Marks) events.push({ ...m, lane });
}
for (const m of moves) {
  const [lane, other] = [byID[m.From], byID[m.To]];
  let Text = `leadership of ${m.Text} moves to ${other.Name}`;
  if (other.Kind === "controller") Text = `no leader for ${m.Text}`;
  events.push({ Class: "move", At: m.At, Text, lane, other });
}
events.sort((a, b) => a.At - b.At);

const x = (t) => LEFT + (t - from) / (to - from) * (width - LEFT - RIGHT);
const clampedX = (t) => Math.min(Math.max(x(t), LEFT - 10), width + 10);
const timeAt = (px) => from + (px - LEFT) / (width - LEFT - RIGHT) * (to - from);
const seconds = (t, digits = 3) => (t / SECOND).toFixed(digits) + " s";

// firstAfter returns the index of the first item later than t.
function firstAfter(items, t) {
  let low = 0, high = items.length;
  while (low < high) {
    const mid = (low + high) >> 1;
    if (items[mid].At > t) high = mid; else low = mid + 1;
  }
  return low;
}
const between = (items, a, b) => items.slice(firstAfter(items, a - 1), firstAfter(items, b));

function box(color, left, top, w, h, radius = 0) {
  pen.fillStyle = colors[color];
  pen.beginPath();
  pen.roundRect(left, top, Math.max(w, 1.5), h, radius);
  pen.fill();
}

function path(points) {
  pen.beginPath();
  for (let i = 0; i < points.length; i += 2) pen.lineTo(points[i], points[i + 1]);
}

function line(color, points, thickness = 1, dash = []) {
  path(points);
  pen.strokeStyle = colors[color];
  pen.lineWidth = thickness;
  pen.setLineDash(dash);
  pen.stroke();
}

function shape(color, points) {
  path(points);
  pen.fillStyle = colors[color];
  pen.fill();
}

// textWidth sets the font, and measures text in it.
function textWidth(text, weight) {
  pen.font = `${weight} 11.5px system-ui, sans-serif`;
  return pen.measureText(text).width;
}

// label writes text if it fits into room, and returns the width that it took.
function label(color, text, left, middle, room = Infinity, weight = 400) {
  if (room < 12) return 0;
  const w = textWidth(text, weight);
  if (w > room) return 0;
  pen.fillStyle = colors[color];
  pen.textBaseline = "middle";
  pen.fillText(text, left, middle + 0.5);
  return w;
}

function hatch(color, a, b, top, h) {
  pen.save();
  pen.beginPath();
  pen.rect(a, top, b - a, h);
  pen.clip();
  for (let at = a - a % 7 - 7 * Math.ceil(h / 7); at < b; at += 7) line(color, [at, top + h, at + h, top]);
  pen.restore();
}

// Spans and marks by class, in drawing order. A disk's lane has its leaders in
// the upper half, and its faults, reports and watchdog in the lower.
const SPANS = {
  failed: ["known to have failed", (a, b, y, h) => box("badFill", a, y + 1, b - a, h - 2)],
  offline: ["offline at the controller", (a, b, y, h) => hatch("idle", a, b, y + 1, h - 2)],
  gone: ["thrown away", (a, b, y, h) => box("rule", a, y + 1, b - a, h - 2)],
  fenced: ["fenced", (a, b, y, h) => box("warnFill", a, y + 1, b - a, h - 2)],
  down: ["not running", (a, b, y, h) => box("idle", a, y + 6, b - a, h - 12, 3)],
  impaired: ["link impaired", (a, b, y, h) => line("bad", [a, y + h - 3, b, y + h - 3], 2, [2, 3])],
  watchdog: ["watchdog, to its deadline", (a, b, y, h, deadline = b - 1) => {
    const at = y + h - 5;
    line("dog", [a, at, b, at], 2);
    pen.globalAlpha = deadline > b + 1 ? 0.45 : 1;
    line("dog", [b, at, deadline, at], 1, [3, 4]);
    line("dog", [deadline, at - 6, deadline, at + 3], 2);
    pen.globalAlpha = 1;
  }],
};
const cross = (color) => (at, y) => {
  line(color, [at - 4, y - 4, at + 4, y + 4], 2.2);
  line(color, [at - 4, y + 4, at + 4, y - 4], 2.2);
};
const MARKS = {
  request: ["other request", (at, y) => box("faint", at - 2, y - 2, 4, 4, 2)],
  report: ["failure report", (at, y) => shape("warn", [at - 4, y + 3, at + 4, y + 3, at, y - 5])],
  fault: ["fault", cross("bad")],
  exit: ["exit", (at, y) => box("bad", at - 4, y - 4, 8, 8, 1)],
  fired: ["watchdog fires", (at, y) => shape("dog", [at - 7, y, at, y - 7, at + 7, y, at, y + 7])],
};

function arrow(at, a, b) {
  const way = Math.sign(b - a), bend = Math.min(8 + Math.abs(b - a) / 14, 26);
  pen.beginPath();
  pen.moveTo(at, a);
  pen.quadraticCurveTo(at + bend, (a + b) / 2, at + 1, b - way * 13);
  pen.strokeStyle = colors.lead;
  pen.lineWidth = 1.4;
  pen.setLineDash([]);
  pen.stroke();
  box("lead", at - 2.5, a - 2.5, 5, 5, 3);
  shape("lead", [at, b - way * 6, at - 3, b - way * 14, at + 5, b - way * 13]);
}

const leadersMiddle = (lane) => lane.top + (lane.Kind === "disk" ? 11 : HEIGHTS[lane.Kind] / 2);

function drawLevels(lane) {
  const [fill, ink, verb] = lane.Kind === "controller" ? ["badFill", "bad", "no leader: "] : ["leadFill", "lead", ""];
  const y = leadersMiddle(lane), levels = lane.Levels;
  for (let i = Math.max(firstAfter(levels, from) - 1, 0), drawn = 0; i < levels.length && levels[i].At <= to; i++) {
    const a = clampedX(levels[i].At), b = clampedX(levels[i + 1]?.At ?? end), start = Math.max(a, LEFT) + 9;
    if (levels[i].Count === 0 || b < drawn || lane.Kind === "broker" && b < a + 1) continue;
    drawn = b + 1;
    box(fill, a, y - 8, b - a - 1, 16, 3);
    label(ink, verb + levels[i].Text, start, y, b - start - 3) || label(ink, `${levels[i].Count}`, start, y, b - start - 3);
  }
}

function drawSteps(lane, bottom) {
  const free = [0, 0, 0]; // where each row of labels ends
  let drawn = -Infinity;
  for (const step of between(lane.Marks, from, to)) {
    // The last steps of a failed run matter most, so their labels turn inwards.
    const at = x(step.At), w = textWidth(step.Text, 600), left = at + w + 6 > width ? at - w - 5 : at + 5;
    const row = free.findIndex((edge) => edge < Math.min(at, left)), y = lane.top + 11 + 16 * row;
    if (at >= drawn + 3) line("idle", [(drawn = at), lane.top + HEIGHTS.steps - 5, at, bottom], 1, [1, 3]);
    if (row < 0) { box("faint", at - 1.5, lane.top + HEIGHTS.steps - 4, 3, 3, 2); continue; }
    line("faint", [at, y - 6, at, y + 6], 1.5);
    label("ink", step.Text, left, y, Infinity, 600);
    free[row] = Math.max(at, left + w) + 7;
  }
}

const writes = (run.Writes ?? []).map(([second, Count]) => ({ At: second * SECOND, Count }));
const mostWrites = writes.reduce((most, w) => Math.max(most, w.Count), 1);

function drawWrites(lane) {
  pen.globalAlpha = 0.45;
  let drawn = 0;
  for (const w of between(writes, from - SECOND, to)) {
    const a = clampedX(w.At), b = clampedX(Math.min(w.At + SECOND, end)), h = Math.max(20 * w.Count / mostWrites, 1);
    if (b < drawn) continue;
    drawn = Math.max(b, a + 1.5) + 0.01;
    box("good", a, lane.top + 25 - h, b - a - (b - a > 4), h);
  }
  pen.globalAlpha = 1;
}

function drawLane(lane) {
  const h = HEIGHTS[lane.Kind], y = lane.top + (lane.Kind === "disk" ? 27 : h / 2);
  const spans = lane.Spans.filter((s) => Math.max(s.To, s.Deadline ?? 0) >= from && s.From <= to);
  for (const [name, [, paint]] of Object.entries(SPANS)) {
    for (const s of spans.filter((s) => s.Class === name && (s.Deadline || x(s.To) - x(s.From) > 0.5))) {
      paint(clampedX(s.From), clampedX(s.To), lane.top, h, s.Deadline && clampedX(s.Deadline));
    }
  }
  drawLevels(lane);
  const marks = between(lane.Marks, from, to);
  for (const [name, [, paint]] of Object.entries(MARKS)) {
    let drawn = -Infinity;
    for (const m of marks) {
      if (m.Class !== name || x(m.At) < drawn + 4) continue;
      // A fault steps aside for the report that follows it at once.
      const aside = name === "fault" && between(marks, m.At, timeAt(x(m.At) + 6)).some((next) => next.Class === "report") ? 8 : 0;
      paint((drawn = x(m.At)) - aside, y);
      if (name === "fired") label("dog", m.Text, drawn + 11, y, width - drawn - 11, 600);
    }
  }
}

// ticks returns round times about 90 pixels apart, with their labels.
function ticks() {
  const least = (to - from) * 90 / (width - LEFT - RIGHT), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].find((n) => n * power >= least) * power;
  const digits = Math.max(0, Math.ceil(-Math.log10(step / SECOND) - 1e-9)), list = [];
  for (let t = Math.ceil(from / step) * step; t <= to; t += step) list.push([x(t), seconds(t, digits)]);
  return list;
}

function prepare(target, w, h) {
  target.width = w * devicePixelRatio;
  target.height = h * devicePixelRatio;
  target.style.width = w + "px";
  target.style.height = h + "px";
  pen = target.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
}

function draw() {
  const scroll = chart.scrollTop, height = chart.clientHeight;
  prepare(canvas, (width = chart.clientWidth), height);
  const lanes = shown.filter((l) => l.top + HEIGHTS[l.Kind] > scroll && l.top < scroll + height);
  pen.save();
  pen.translate(0, -scroll);
  for (const lane of lanes) {
    if (lane.Kind === "broker") box("band", 0, lane.top, width, HEIGHTS.broker);
    line("rule", [0, lane.top + 0.5, width, lane.top + 0.5]);
    const [disk, y] = [lane.Kind === "disk", lane.top + HEIGHTS[lane.Kind] / 2];
    label(lane.Kind === "broker" || disk ? "ink" : "faint", lane.Name, disk ? 20 : 10, y, Infinity, lane.Kind === "broker" ? 700 : 400);
  }
  pen.beginPath();
  pen.rect(LEFT - 6, scroll, width, height);
  pen.clip();
  for (const lane of lanes) {
    if (lane.Kind === "steps") drawSteps(lane, scroll + height);
    else if (lane.Kind === "writes") drawWrites(lane);
    else drawLane(lane);
  }
  drawMoves(new Set(lanes));
  if (run.Broken) line("bad", [x(end), scroll, x(end), scroll + height], 3);
  pen.restore();
  box("paper", 0, 0, width, AXIS);
  for (const [at, text] of ticks()) {
    line("idle", [at, AXIS - 14, at, AXIS]);
    label("faint", text, at + 4, AXIS - 11, width - at - 4);
  }
}

// drawMoves draws the arrows that touch a lane in view, more faintly if many.
function drawMoves(inView) {
  const arrows = new Map();
  for (const m of between(moves, from, to)) {
    const [a, b] = [byID[m.From], byID[m.To]];
    if (a.top && b.top && (inView.has(a) || inView.has(b))) arrows.set(`${x(m.At) >> 2} ${m.From} ${m.To}`, [x(m.At), leadersMiddle(a), leadersMiddle(b)]);
  }
  pen.globalAlpha = Math.max(0.15, Math.min(1, 16 / arrows.size));
  for (const each of [...arrows.values()].slice(0, 2000)) arrow(...each);
  pen.globalAlpha = 1;
}

function listEvents() {
  const inView = between(events, from, to).filter((e) => e.lane.top || e.other?.top), body = $("events");
  const row = (className, ...cells) => {
    const tr = Object.assign(body.insertRow(), { className });
    for (const text of cells) tr.insertCell().textContent = text;
    return tr;
  };
  body.replaceChildren();
  for (const e of inView.slice(0, MAX_ROWS)) {
    row(e.Class, seconds(e.At), e.Class === "step" ? "" : e.lane.Name, e.Text).onclick = () => {
      const half = Math.min((to - from) / 8, SECOND);
      chart.scrollTop = (e.lane.top || e.other.top) - chart.clientHeight / 2;
      view(e.At - half, 2 * half);
    };
  }
  if (inView.length > MAX_ROWS) row("", "", "", `… and ${inView.length - MAX_ROWS} more: zoom in, or name some lanes`);
}

let frame = 0, pause = 0;
function view(start, length) {
  length = Math.min(Math.max(length, 1e6), end);
  from = Math.min(Math.max(start, 0), end - length);
  to = from + length;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
  clearTimeout(pause);
  pause = setTimeout(listEvents, 80);
}
const zoom = (factor, at = (from + to) / 2) => view(at - (at - from) * factor, (to - from) * factor);
const pan = (pixels) => view(timeAt(LEFT + pixels), to - from);

function drawLegend() {
  const entry = (text, paint) => {
    const item = document.createElement("span"), sample = document.createElement("canvas");
    prepare(sample, 20, 18);
    paint();
    item.append(sample, text);
    return item;
  };
  const used = new Set(run.Lanes.flatMap((l) => [...l.Spans, ...l.Marks].map((each) => each.Class)));
  const only = (styles) => Object.keys(styles).filter((name) => used.has(name)).map((name) => styles[name]);
  $("legend").replaceChildren(
    entry("leads", () => box("leadFill", 0, 2, 20, 14, 3)),
    entry("leadership moves", () => { pen.scale(0.75, 0.75); arrow(10, 3, 30); }),
    ...only(MARKS).map(([text, paint]) => entry(text, () => paint(12, 9))),
    ...only(SPANS).map(([text, paint]) => entry(text, () => paint(0, 20, 0, 18))));
}

// layOut gives each lane that the filters let through a top, and the rest none.
function layOut() {
  const style = getComputedStyle(document.documentElement);
  colors = Object.fromEntries("paper band rule ink faint lead leadFill bad badFill warn warnFill dog good idle"
    .split(" ").map((name) => [name, style.getPropertyValue("--" + name)]));
  const words = $("filter").value.split(/[\s,]+/).filter(Boolean);
  const named = (l) => words.length === 0 || words.some((w) => l.Name === w || l.Name.startsWith(w + "/") || w.startsWith(l.Name + "/"));
  shown = run.Lanes.filter((l) => l.Kind !== "broker" && l.Kind !== "disk" || named(l) && (l.troubled || !$("troubled").checked));
  for (const lane of run.Lanes) lane.top = 0;
  const height = shown.reduce((top, lane) => (lane.top = top) + HEIGHTS[lane.Kind], AXIS);
  $("tall").style.height = height + "px";
  canvas.style.height = 0;
  drawLegend();
  draw();
  listEvents();
}

// describe says what a lane's state is at a pixel, and what happened near it.
function describe(lane, px) {
  const t = timeAt(px), lines = [`${lane.Name} at ${seconds(t)}`];
  const level = lane.Levels[firstAfter(lane.Levels, t) - 1];
  if (level?.Count) lines.push((lane.Kind === "controller" ? "no leader for " : "leads ") + level.Text);
  if (lane.Kind === "writes") lines.push(`${between(writes, t - SECOND, t)[0]?.Count ?? 0} acknowledged in this second`);
  for (const s of lane.Spans.filter((s) => s.From <= t && t <= s.To)) {
    lines.push(s.Deadline ? `the watchdog's deadline is ${seconds(s.Deadline)}` : `${SPANS[s.Class][0]}, ${seconds(s.From)} to ${seconds(s.To)}`);
  }
  const near = between(events, timeAt(px - 6), timeAt(px + 12)).filter((e) => e.lane === lane || e.other === lane);
  lines.push(...near.slice(0, 10).map((e) => `${seconds(e.At)}  ${e.Text}`));
  if (near.length > 10) lines.push(`… and ${near.length - 10} more`);
  return lines.join("\n");
}

let dragged = null;
canvas.onpointerdown = (e) => { dragged = e.offsetX; canvas.setPointerCapture(e.pointerId); };
canvas.onpointerup = canvas.onpointercancel = () => { dragged = null; };
canvas.onpointerleave = () => { tip.hidden = true; };
canvas.onpointermove = (e) => {
  const lane = shown.findLast((l) => l.top <= e.offsetY + chart.scrollTop);
  tip.hidden = dragged !== null || !lane || e.offsetX < LEFT - 6 || e.offsetY < AXIS;
  if (dragged !== null) {
    pan(dragged - e.offsetX);
    dragged = e.offsetX;
  } else if (!tip.hidden) {
    tip.textContent = describe(lane, e.offsetX);
    tip.style.left = 0;
    tip.style.left = Math.max(Math.min(e.clientX + 14, innerWidth - tip.offsetWidth - 20), 0) + "px";
    tip.style.top = Math.min(e.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
  }
};
canvas.ondblclick = (e) => zoom(e.shiftKey ? 4 : 0.25, timeAt(e.offsetX));
canvas.addEventListener("wheel", (e) => {
  if (e.ctrlKey || e.metaKey) zoom(Math.exp(Math.max(-1, Math.min(1, e.deltaY / 150))), timeAt(e.offsetX));
  else if (Math.abs(e.deltaX) > Math.abs(e.deltaY)) pan(e.deltaX);
  else return;
  e.preventDefault();
}, { passive: false });
$("in").onclick = () => zoom(0.5);
$("out").onclick = () => zoom(2);
$("fit").onclick = () => view(0, end);
chart.onkeydown = (e) => ({
  "+": $("in").onclick, "-": $("out").onclick, 0: $("fit").onclick, ArrowLeft: () => pan(-80), ArrowRight: () => pan(80),
})[e.key]?.();
chart.onscroll = draw;
$("filter").oninput = $("troubled").onchange = onresize = matchMedia("(prefers-color-scheme: dark)").onchange = layOut;
layOut();
