// Draws the lanes and times in view. Text from the run goes through fillText and
// textContent, never into markup.

const AXIS = 24, LEFT = 104, RIGHT = 18;
const HEIGHTS = { steps: 54, writes: 28, controller: 40, partition: 26, broker: 24, disk: 50 };
const $ = (id) => document.getElementById(id);
const chart = $("chart"), canvas = chart.querySelector("canvas");
let pen, colors, width, shown, from = 0, to = end;
// cursor is the lane and time that a key or a tap has chosen, or null.
let cursor = null;

const x = (t) => LEFT + (t - from) / (to - from) * (width - LEFT - RIGHT);
const clampedX = (t) => Math.min(Math.max(x(t), LEFT - 10), width + 10);
const timeAt = (px) => from + (px - LEFT) / (width - LEFT - RIGHT) * (to - from);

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
  failed: ["taken offline by its broker", (a, b, y, h) => box("badFill", a, y + 1, b - a, h - 2)],
  offline: ["offline at the controller", (a, b, y, h) => hatch("idle", a, b, y + 1, h - 2)],
  gone: ["thrown away", (a, b, y, h) => box("rule", a, y + 1, b - a, h - 2)],
  fenced: ["fenced", (a, b, y, h) => box("warnFill", a, y + 1, b - a, h - 2)],
  displaced: ["on the wrong store", (a, b, y, h) => hatch("bad", a, b, y + h / 2, h / 2 - 1)],
  down: ["not running", (a, b, y, h) => box("idle", a, y + 6, b - a, h - 12, 3)],
  impaired: ["link impaired", (a, b, y, h) => line("bad", [a, y + h - 3, b, y + h - 3], 2, [2, 3])],
  faulty: ["a fault lasts", (a, b, y, h, s) => {
    const start = Math.max(a, LEFT) + 16;
    box("bad", a, y + h - 3, b - a, 2);
    if (s) label("bad", s.Text, start, y + h - 10, b - start);
  }],
  watchdog: ["watchdog counts down", (a, b, y, h, s) => {
    const at = y + h * 0.68;
    line("dog", [a, at, b, at], 2);
    if (!s || s.To === s.Deadline) line("dog", [b - 1, at - 6, b - 1, at + 3], 2);
  }],
};
const cross = (color) => (at, y) => {
  line(color, [at - 4, y - 4, at + 4, y + 4], 2.2);
  line(color, [at - 4, y + 4, at + 4, y - 4], 2.2);
};
const MARKS = {
  request: ["other request", (at, y) => box("faint", at - 2, y - 2, 4, 4, 2)],
  report: ["failure report", (at, y) => shape("warn", [at - 4, y + 3, at + 4, y + 3, at, y - 5])],
  lost: ["replicas given up", (at, y) => shape("warn", [at - 4, y - 4, at + 4, y - 4, at, y + 4])],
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

const hasHalves = (lane) => lane.Kind === "disk" || lane.Kind === "controller";
const leadersMiddle = (lane) => lane.top + (hasHalves(lane) ? 11 : HEIGHTS[lane.Kind] / 2);

// bar draws a stretch of leadership, or of the lack of it, with the first of its texts that fits.
function bar(lane, a, b, bad, texts) {
  const y = leadersMiddle(lane), start = Math.max(a, LEFT) + 9;
  box(bad ? "badFill" : "leadFill", a, y - 8, b - a - 1, 16, 3);
  if (b - start > 15) texts().some((text) => label(bad ? "bad" : "lead", text, start, y, b - start - 3));
}

function drawLevels(lane) {
  const bad = lane.Kind === "controller", levels = lane.levels;
  for (let i = Math.max(firstAfter(levels, from) - 1, 0), drawn = 0; i < levels.length && levels[i].At <= to; i++) {
    const a = clampedX(levels[i].At), b = clampedX(levels[i + 1]?.At ?? end), { count } = levels[i];
    if (count === 0 || b < drawn || lane.Kind === "broker" && b < a + 1) continue;
    drawn = b + 1;
    bar(lane, a, b, bad, () => [...[12, 8, 5, 3, 1].map((most) => (bad ? "no leader: " : "") + some(ledAt(lane, levels[i]), most)), `${count}`]);
  }
}

function drawPartition(lane) {
  for (const r of lane.partition.reigns.filter((r) => r.Lane !== DELETED && r.until >= from && r.At <= to)) {
    const length = seconds(r.until - r.At, 1);
    bar(lane, clampedX(r.At), clampedX(r.until), leaderless(r), () => leaderless(r) ? [`no leader for ${length}`, length] : [byID[r.Lane].Name]);
  }
}

function drawSteps(lane, bottom) {
  const free = [0, 0, 0]; // where each row of labels ends
  let drawn = -Infinity;
  for (const step of between(lane.Marks, from, to)) {
    if (step.Class === "idle") { box("idle", x(step.At) - 1.5, lane.top + HEIGHTS.steps - 4, 3, 3, 2); continue; }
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

function drawWrites(lane) {
  let drawn = 0;
  for (const w of between(writes, from - SECOND, to)) {
    const a = clampedX(w.At), b = clampedX(Math.min(w.At + SECOND, end)), h = Math.max(14 * Math.min(w.count / writesScale, 1), 1);
    if (b < drawn) continue;
    drawn = Math.max(b, a + 1.5) + 0.01;
    const burst = w.count > writesScale;
    pen.globalAlpha = burst ? 1 : 0.45;
    box("good", a, lane.top + 27 - h, b - a - (b - a > 4), h);
    if (burst) label("good", `${w.count}`, a, lane.top + 7, b - a - 4); // The gap keeps two counts from reading as one.
  }
  pen.globalAlpha = 1;
}

function drawLane(lane) {
  const h = HEIGHTS[lane.Kind], y = lane.top + (hasHalves(lane) ? 27 : h / 2);
  const spans = lane.Spans.filter((s) => s.To >= from && s.From <= to);
  for (const [name, [, paint]] of Object.entries(SPANS)) {
    for (const s of spans.filter((s) => s.Class === name && (s.Deadline || x(s.To) - x(s.From) > 0.5))) {
      paint(clampedX(s.From), clampedX(s.To), lane.top, h, s);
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
      if (name === "fired") label("dog", MARKS.fired[0], drawn + 11, y, width - drawn - 11, 600);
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
    const name = lane.Name.length > 14 ? "…" + lane.Name.slice(-13) : lane.Name;
    label(["steps", "writes", "controller"].includes(lane.Kind) ? "faint" : "ink", name, disk ? 20 : 10, y, Infinity, lane.Kind === "broker" ? 700 : 400);
  }
  pen.beginPath();
  pen.rect(LEFT - 6, scroll, width, height);
  pen.clip();
  for (const lane of lanes) {
    if (lane.Kind === "steps") drawSteps(lane, scroll + height);
    else if (lane.Kind === "writes") drawWrites(lane);
    else if (lane.Kind === "partition") drawPartition(lane);
    else drawLane(lane);
  }
  drawMoves(new Set(lanes));
  if (run.Broken) line("bad", [x(end), scroll, x(end), scroll + height], 3);
  if (cursor) line("ink", [x(cursor.At), cursor.lane.top, x(cursor.At), cursor.lane.top + HEIGHTS[cursor.lane.Kind]], 2);
  pen.restore();
  prepare($("axis"), width, AXIS);
  box("paper", 0, 0, width, AXIS);
  for (const [at, text] of ticks()) {
    line("idle", [at, AXIS - 14, at, AXIS]);
    label("faint", text, at + 4, AXIS - 11, width - at - 4);
  }
}

// drawMoves draws the arrows that touch a lane in view, more faintly if many. An arrow
// to or from a hidden lane is a stub with that lane's name.
function drawMoves(inView) {
  const arrows = new Map(), stubs = new Map();
  for (const { At, lane: a, other: b } of between(moves, from, to)) {
    if (!inView.has(a) && !inView.has(b)) continue;
    if (a.shown && b.shown) {
      arrows.set(`${x(At) >> 2} ${a.ID} ${b.ID}`, [x(At), leadersMiddle(a), leadersMiddle(b)]);
      continue;
    }
    const [lane, hidden] = a.shown ? [a, b] : [b, a], key = `${x(At) >> 5} ${lane.ID} ${a.shown}`;
    if (!stubs.has(key)) stubs.set(key, { at: x(At), lane, leaves: a.shown, names: new Set() });
    stubs.get(key).names.add(hidden.Name);
  }
  pen.globalAlpha = Math.max(0.15, Math.min(1, 16 / arrows.size));
  for (const each of [...arrows.values()].slice(0, 2000)) arrow(...each);
  pen.globalAlpha = 1;
  for (const { at, lane, leaves, names } of stubs.values()) {
    const y = leadersMiddle(lane), text = (leaves ? "→ " : "← ") + some([...names], 2), w = textWidth(text, 600);
    const left = Math.min(at, width - w - 6);
    box("lead", left, y - 8, w + 6, 16, 3);
    label("paper", text, left + 3, y, Infinity, 600);
  }
}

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
    entry("leads, or how many", () => { box("leadFill", 0, 2, 20, 14, 3); label("lead", "2", 6, 9); }),
    entry("no leader, or how many have none", () => { box("badFill", 0, 2, 20, 14, 3); label("bad", "2", 6, 9); }),
    entry("leadership moves", () => { pen.scale(0.75, 0.75); arrow(10, 3, 30); }),
    ...only(MARKS).map(([text, paint]) => entry(text, () => paint(12, 9))),
    ...only(SPANS).map(([text, paint]) => entry(text, () => paint(0, 20, 0, 18))));
}
