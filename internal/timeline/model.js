"use strict";
// What the page shows of `run`, a chart from page.go. paint.js draws it, and page.js
// takes the reader's input.

const SECOND = 1e9, DELETED = -1, MAX_FOLLOWED = 24;
const end = Math.max(run.End, 1e6), partitions = run.Partitions ?? [], byID = [];
const seconds = (t, digits = 3) => (t / SECOND).toFixed(digits) + " s";
const byTime = (a, b) => a.At - b.At;
const byName = new Intl.Collator("en", { numeric: true }).compare;

// These depend on the partitions that the reader follows.
let events, moves, writes, writesScale;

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

// some lists the first few names, and counts the rest.
const some = (names, most) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

for (const lane of run.Lanes) {
  byID[lane.ID] = lane;
  for (const list of ["Spans", "Marks"]) lane[list] ??= [];
  // Every broker starts fenced, with no disk registered.
  lane.troubled = lane.Marks.some((m) => m.Class !== "request" && m.Class !== "note") || lane.Spans.some((s) => s.To > run.Began);
}
const leaderless = (term) => byID[term.Lane]?.Kind === "controller";
for (const p of partitions) {
  p.topic = p.Name.slice(0, p.Name.lastIndexOf("-"));
  p.Terms.forEach((term, i) => { term.until = p.Terms[i + 1]?.At ?? end; });
  p.leaderless = p.Terms.filter(leaderless).reduce((sum, term) => sum + term.until - term.At, 0);
  // A reign is the terms in a row that are led from one lane.
  p.reigns = [];
  for (const term of p.Terms) {
    if (p.reigns.at(-1)?.Lane === term.Lane) p.reigns.at(-1).until = term.until;
    else p.reigns.push({ ...term, name: p.Name });
  }
}
partitions.sort((a, b) => byName(a.Name, b.Name));

// ledAt names the partitions that a lane leads at a level, or on the controller's lane
// those that have no leader.
function ledAt(lane, level) {
  return level.names ??= lane.reigns.filter((r) => r.At <= level.At && (level.At < r.until || r.until === end)).map((r) => r.name);
}

// follow derives what each lane leads, the moves, the writes and the events from some
// partitions alone. It returns a new lane for each of the first few, if they were chosen.
function follow(chosen) {
  const followed = chosen ?? partitions, routes = new Map();
  for (const lane of run.Lanes) lane.reigns = [];
  for (const p of followed) {
    p.reigns.forEach((reign, i) => {
      const last = p.reigns[i - 1], [lane, other] = [byID[last?.Lane], byID[reign.Lane]];
      other?.reigns.push(reign);
      // A new replica's first report says where it is, and moves nothing.
      if (!lane || !other || lane.Kind === "broker" && last.Leader === reign.Leader) return;
      const key = `${reign.At} ${lane.ID} ${other.ID}`;
      if (!routes.has(key)) routes.set(key, { Class: "move", At: reign.At, lane, other, names: [] });
      routes.get(key).names.push(p.Name);
    });
  }
  for (const lane of run.Lanes) lane.levels = levelsOf(lane.reigns);
  moves = [...routes.values()].sort(byTime);
  for (const m of moves) {
    const names = some(m.names, 12);
    m.Text = m.other.Kind === "controller" ? `no leader for ${names}` : `leadership of ${names} moves to ${m.other.Name}`;
  }
  countWrites(followed);
  const own = (chosen ?? []).slice(0, MAX_FOLLOWED).map(laneOfPartition);
  events = [...run.Lanes, ...own].flatMap((lane) => lane.Marks.map((m) => ({ ...m, lane }))).concat(moves).sort(byTime);
  return own;
}

// levelsOf returns how many of the reigns last from each time on.
function levelsOf(reigns) {
  const changes = reigns.flatMap((r) => [{ At: r.At, by: 1 }, { At: r.until, by: r.until === end ? 0 : -1 }]).sort(byTime);
  const levels = [];
  let count = 0;
  for (const { At, by } of changes.filter((change) => change.by)) {
    if (levels.at(-1)?.At === At) levels.pop();
    levels.push({ At, count: (count += by) });
  }
  return levels;
}

function countWrites(followed) {
  const counts = new Map();
  for (const p of followed) for (const [second, n] of p.Writes ?? []) counts.set(second, (counts.get(second) ?? 0) + n);
  writes = [...counts].map(([second, count]) => ({ At: second * SECOND, count })).sort(byTime);
  // A burst, such as the one that checks a healed cluster, is cut off and labelled.
  const sorted = writes.map((w) => w.count).sort((a, b) => a - b);
  writesScale = Math.min(sorted.at(-1), 2 * sorted[(sorted.length - 1) >> 1]);
}

function termText(term) {
  if (term.Lane === DELETED) return "deleted";
  const isr = (term.ISR ?? []).map((id) => "b" + id).join(",") || "empty";
  return `${leaderless(term) ? "no leader" : "led from " + byID[term.Lane].Name}, ISR ${isr}`;
}

function laneOfPartition(p) {
  const Marks = p.Terms.map((term) => ({ Class: "term", At: term.At, Text: termText(term) }));
  return { Name: p.Name, Kind: "partition", Spans: [], Marks, levels: [], partition: p };
}

// choose returns the lanes to show, given the words in the filter.
function choose(words, onlyTroubled) {
  const picks = (p) => words.includes(p.Name) || words.includes(p.topic);
  const names = (w, l) => l.Name === w || l.Name.startsWith(w + "/") || w.startsWith(l.Name + "/");
  const machines = run.Lanes.filter((l) => l.Kind === "broker" || l.Kind === "disk");
  // A word that names nothing, as one that is half typed, hides nothing.
  const laneWords = words.filter((w) => machines.some((l) => names(w, l))), chosen = partitions.filter(picks);
  const troubled = new Set(machines.filter((l) => l.troubled).flatMap((l) => [l.Name, l.Name.split("/")[0]]));
  return [
    ...run.Lanes.filter((l) => l.Kind !== "broker" && l.Kind !== "disk"),
    ...follow(chosen.length > 0 ? chosen : null),
    ...machines.filter((l) => (laneWords.length === 0 || laneWords.some((w) => names(w, l))) && (!onlyTroubled || troubled.has(l.Name))),
  ];
}

const isRoutine = (e) => e.Class === "request" || e.Class === "note" && e.At < run.Began;
