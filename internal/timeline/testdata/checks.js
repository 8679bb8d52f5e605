// Runs in the page of one-replica-each.txt, for browser_test.go.
const failures = {};

function check(name, body) {
  try {
    type("");
    view(0, end);
    body();
    failures[name] = "";
  } catch (error) {
    failures[name] = error.stack;
  }
}

function expect(text, pattern, matches = true) {
  if (pattern.test(text) !== matches) throw new Error(`${matches ? "no" : "unwanted"} ${pattern} in: ${text}`);
}

function type(text) {
  $("filter").value = text;
  $("filter").dispatchEvent(new Event("input"));
}

// painted returns the texts that a drawing of the chart writes, one to a line.
function painted() {
  const pens = CanvasRenderingContext2D.prototype, { fillText } = pens, texts = [];
  pens.fillText = (text) => texts.push(text);
  try { draw(); } finally { pens.fillText = fillText; }
  return texts.join("\n");
}

const keys = (...names) => names.forEach((key) => chart.dispatchEvent(new KeyboardEvent("keydown", { key })));
const details = () => tip.hidden ? "" : tip.textContent;
const table = () => $("events").innerText;

check("many partitions are still named", () => {
  expect(painted(), /^no leader: orders-\d+, orders-\d+/m);
  expect($("leaderless").textContent, /orders-0 for (9|10)\.\d s/);
});

check("a partition can be followed", () => {
  type("orders-0");
  expect(painted(), /^no leader for (9|10)\.\d s$/m);
  expect(painted(), /^b1\/d1$/m);
  expect(table(), /orders-0\tled from b1\/d0, ISR b1/);
  expect(table(), /orders-[1-9]/, false);
});

check("a half-typed name hides nothing", () => {
  type("ord");
  expect(painted(), /^b1\/d1$/m);
});

check("a fault has a length", () => {
  expect(painted(), /^dead$/m);
  expect(describe(shown.find((l) => l.Name === "b1/d0"), 10 * SECOND), /dead, 6\.0\d+ s to 16\.0\d+ s/);
});

check("the lanes with faults are the disk and its broker", () => {
  $("troubled").click();
  const lanes = shown.map((l) => l.Name).join(" ");
  $("troubled").click();
  expect(lanes, /controller b1 b1\/d0$/);
});

check("a move to a hidden lane names it", () => {
  type("b2");
  expect(painted(), /^← b1\/d0$/m);
});

check("start-up is listed only on request", () => {
  expect(table(), /asks to register|unfenced/, false);
  $("routine").click();
  const all = table();
  $("routine").click();
  expect(all, /asks to register/);
});

check("a burst of writes does not set the scale", () => {
  expect(`${writesScale <= 4} ${writes.some((w) => w.count > 20)}`, /true true/);
});

check("the legend tells a lack of leaders from an offline disk", () => {
  expect($("legend").textContent, /no leader[^]*taken offline/);
});

check("keys open details", () => {
  keys("ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight");
  expect(details(), /^steps at 6\.[^]*fail b1\/d0/);
  keys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown");
  expect(details(), /^b1\/d0 at 6\.[^]*dead/);
  keys("Escape");
  expect(details(), /^$/);
});

check("a tap opens details, and they stay", () => {
  const frame = canvas.getBoundingClientRect(), lane = shown.find((l) => l.Kind === "controller");
  const touch = { pointerId: 1, pointerType: "touch", clientX: frame.left + x(12 * SECOND), clientY: frame.top + lane.top - chart.scrollTop + 10 };
  for (const name of ["pointerdown", "pointerup", "pointerleave"]) canvas.dispatchEvent(new PointerEvent(name, touch));
  expect(details(), /no leader for orders-0, /);
});

check("the axis stays while the page scrolls", () => {
  scrollTo(0, 150);
  expect(`${scrollY} ${$("axis").getBoundingClientRect().top}`, /^150 0$/);
});

document.body.append(Object.assign(document.createElement("output"), { id: "failures", textContent: JSON.stringify(failures) }));
