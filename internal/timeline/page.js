// The reader's input, the details and the table of events.

const MAX_ROWS = 300, MAX_LEADERLESS = 8;
const tip = $("tip");

// activate makes a click, a tap, Enter and the space bar do the same.
function activate(element, action) {
  element.tabIndex = 0;
  element.onclick = action;
  element.onkeydown = (e) => {
    if (e.key !== "Enter" && e.key !== " ") return;
    e.preventDefault();
    action();
  };
}

function listEvents() {
  const listed = (e) => (e.lane.shown || e.other?.shown) && ($("routine").checked || !isRoutine(e));
  const inView = between(events, from, to).filter(listed), body = $("events");
  const row = (className, ...cells) => {
    const tr = Object.assign(body.insertRow(), { className });
    for (const text of cells) tr.insertCell().textContent = text;
    return tr;
  };
  body.replaceChildren();
  for (const e of inView.slice(0, MAX_ROWS)) {
    activate(row(e.Class, seconds(e.At), e.lane.Kind === "steps" ? "" : e.lane.Name, e.Text), () => {
      const half = Math.min((to - from) / 8, SECOND);
      view(e.At - half, 2 * half);
      chart.focus();
      select(e.lane.shown ? e.lane : e.other, e.At);
    });
  }
  if (inView.length > MAX_ROWS) row("", "", "", `… and ${inView.length - MAX_ROWS} more: zoom in, or name some lanes`);
}

let frame = 0, pause = 0;
function view(start, length) {
  length = Math.min(Math.max(length, 1e6), end);
  from = Math.min(Math.max(start, 0), end - length);
  to = from + length;
  tip.hidden = true;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
  clearTimeout(pause);
  pause = setTimeout(listEvents, 80);
}
const zoom = (factor, at = (from + to) / 2) => view(at - (at - from) * factor, (to - from) * factor);
const pan = (pixels) => view(timeAt(LEFT + pixels), to - from);

// listLeaderless offers to follow the partitions that were longest without a leader.
function listLeaderless() {
  const worst = partitions.filter((p) => p.leaderless > 0).sort((a, b) => b.leaderless - a.leaderless);
  $("leaderless").hidden = worst.length === 0;
  $("leaderless").append("Without a leader:", ...worst.slice(0, MAX_LEADERLESS).map((p) => Object.assign(document.createElement("button"), {
    textContent: `${p.Name} for ${seconds(p.leaderless, p.leaderless < SECOND ? 3 : 1)}`,
    onclick: () => { $("filter").value = p.Name; filter(); },
  })), worst.length > MAX_LEADERLESS ? ` and ${worst.length - MAX_LEADERLESS} more` : "");
}

function filter() {
  for (const lane of run.Lanes) lane.shown = false;
  shown = choose($("filter").value.split(/[\s,]+/).filter(Boolean), $("troubled").checked);
  let top = 0;
  for (const lane of shown) {
    Object.assign(lane, { top, shown: true });
    top += HEIGHTS[lane.Kind];
  }
  $("tall").style.height = top + "px";
  cursor = null;
  tip.hidden = true;
  redraw();
  listEvents();
}

function redraw() {
  const style = getComputedStyle(document.documentElement);
  colors = Object.fromEntries("paper band rule ink faint lead leadFill bad badFill warn warnFill dog good idle"
    .split(" ").map((name) => [name, style.getPropertyValue("--" + name)]));
  canvas.style.height = 0;
  drawLegend();
  draw();
}

const eventsOn = (lane, list) => list.filter((e) => e.lane === lane || e.other === lane);

// describe says what a lane's state is at a time, and what happened near it.
function describe(lane, t) {
  const lines = [`${lane.Name} at ${seconds(t)}`];
  const level = lane.levels[firstAfter(lane.levels, t) - 1];
  if (level?.count) lines.push((lane.Kind === "controller" ? "no leader for " : "leads ") + some(ledAt(lane, level), 60));
  const term = lane.partition?.Terms[firstAfter(lane.partition.Terms, t) - 1];
  if (term) lines.push(`${termText(term)}, ${seconds(term.At)} to ${seconds(term.until)}`);
  if (lane.Kind === "writes") lines.push(`${between(writes, t - SECOND + 1, t)[0]?.count ?? 0} acknowledged in this second`);
  for (const s of lane.Spans.filter((s) => s.From <= t && t <= s.To)) {
    lines.push(s.Deadline ? `the watchdog's deadline is ${seconds(s.Deadline)}` : `${s.Text ?? SPANS[s.Class][0]}, ${seconds(s.From)} to ${seconds(s.To)}`);
  }
  // Of many, the nearest are listed.
  const near = eventsOn(lane, between(events, timeAt(x(t) - 6), timeAt(x(t) + 12))).sort((a, b) => Math.abs(a.At - t) - Math.abs(b.At - t));
  lines.push(...near.slice(0, 10).sort(byTime).map((e) => `${seconds(e.At)}  ${e.Text}`));
  if (near.length > 10) lines.push(`… and ${near.length - 10} more`);
  return lines.join("\n");
}

function showDetails(lane, t) {
  const frame = canvas.getBoundingClientRect(), below = frame.top + lane.top - chart.scrollTop + HEIGHTS[lane.Kind];
  tip.hidden = false;
  tip.textContent = describe(lane, t);
  tip.style.left = 0;
  tip.style.left = Math.max(Math.min(frame.left + x(t) + 8, innerWidth - tip.offsetWidth - 20), 0) + "px";
  tip.style.top = Math.max(Math.min(below + 2, innerHeight - tip.offsetHeight - 4), 0) + "px";
}

// select puts the cursor on a lane and a time, brings it into view and shows its details.
function select(lane, At) {
  cursor = { lane, At };
  if (At < from || At > to) view(At - (to - from) / 2, to - from);
  chart.scrollTop = Math.min(Math.max(chart.scrollTop, lane.top + HEIGHTS[lane.Kind] - chart.clientHeight), lane.top);
  draw();
  showDetails(lane, At);
}

function deselect() {
  cursor = null;
  tip.hidden = true;
  draw();
}

function nextLane(way) {
  const lane = cursor ? shown[shown.indexOf(cursor.lane) + way] ?? cursor.lane : shown[0];
  select(lane, cursor?.At ?? from);
}

function nextEvent(way) {
  const { lane, At } = cursor ?? { lane: shown[0], At: from };
  const stops = lane.Kind === "writes" ? writes : eventsOn(lane, events);
  select(lane, (way > 0 ? stops.find((e) => e.At > At) : stops.findLast((e) => e.At < At))?.At ?? At);
}

// pointedAt returns the lane and the time under a pointer, or null.
function pointedAt(e) {
  const lane = shown.findLast((l) => l.top <= e.offsetY + chart.scrollTop);
  return lane && e.offsetX >= LEFT - 6 ? [lane, Math.min(Math.max(timeAt(e.offsetX), from), to)] : null;
}

// press is the pointer that is down. It is a tap until it has moved a few pixels.
let press = null;
canvas.onpointerdown = (e) => {
  press = { x: e.offsetX, drags: false };
  canvas.setPointerCapture(e.pointerId);
};
canvas.onpointercancel = () => { press = null; };
canvas.onpointerup = (e) => {
  if (press && !press.drags) {
    const target = pointedAt(e);
    if (target) select(...target); else deselect();
  }
  press = null;
};
canvas.onpointerleave = (e) => { if (e.pointerType === "mouse") tip.hidden = true; };
canvas.onpointermove = (e) => {
  if (press) {
    press.drags ||= Math.abs(press.x - e.offsetX) > 5;
    if (!press.drags) return;
    pan(press.x - e.offsetX);
    press.x = e.offsetX;
    return;
  }
  const target = pointedAt(e);
  if (target) showDetails(...target); else tip.hidden = true;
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
chart.onkeydown = (e) => {
  const sideways = (way) => () => e.shiftKey ? pan(80 * way) : nextEvent(way);
  const action = {
    "+": $("in").onclick, "=": $("in").onclick, "-": $("out").onclick, 0: $("fit").onclick, Escape: deselect,
    ArrowLeft: sideways(-1), ArrowRight: sideways(1), ArrowUp: () => nextLane(-1), ArrowDown: () => nextLane(1),
  }[e.key];
  if (!action || e.ctrlKey || e.metaKey || e.altKey) return;
  e.preventDefault();
  action();
};
chart.onblur = deselect;
chart.onscroll = draw;
$("filter").oninput = $("troubled").onchange = filter;
$("routine").onchange = listEvents;
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
listLeaderless();
filter();
