// One task in a dialog: its statement, and each run's attempts side by side.

const SYMBOLS = { accepted: "✓", partial: "◐", rejected: "✗", refused: "⚑", null: "?" };

function pane(task, attempts, run, wanted) {
  const shown = el("div");
  const picker = el("div", { class: "picker", role: "group", "aria-label": `${letter(run)}Attempts` });
  const chips = attempts.map((attempt) => {
    const description = `${attempt.label}: ${attempt.outcome}${attempt.cut_off ? ", cut off" : ""}`;
    const chip = button({ class: attempt.tone, title: description, "aria-label": description, click() {
      press(picker, chip);
      fill(shown, attemptView(attempt));
    } }, `${SYMBOLS[attempt.tone]} ${attempt.short}${attempt.cut_off ? " ✂" : ""}`);
    return chip;
  });
  const samples = Map.groupBy(chips, (_, i) => attempts[i].sample);
  fill(picker, [...samples.values()].map((turns) =>
    el("div", { class: "turns" }, turns.map((chip, i) => [i > 0 && "→", chip]))));
  chips[Math.max(0, attempts.findIndex((attempt, i) => wanted(attempt, i, run)))]?.click();

  const figures = task.runs[run];
  const about = figures
    ? `Mean reward ${fixed(figures.mean)} · ${count(attempts.length)} of ${count(figures.attempts)} attempts shown`
    : "This run has no attempt at the task.";
  const title = el("h3", {}, dot(run), paired ? letter(run) + report.runs[run].name : "Attempts");
  return el("section", { class: "pane" }, el("div", { class: "verdict" }, title, muted(about)), picker, shown);
}

/** `wanted` picks the attempt to start on. The arrows step through `among`. */
function openTask(task, wanted = () => false, among = [task]) {
  const { statements, hidden, runs } = readData(`task-${task.index}`);
  byId("viewer-title").textContent = task.id;
  fill(byId("viewer-body"),
    statements.map(({ title, text }) => fold(title, textView(text), { open: true, card: true })),
    hidden.map(({ title, text }) => fold(title, textView(text), { card: true })),
    el("div", { class: "panes" }, runs.map((attempts, run) => pane(task, attempts, run, wanted))));
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const neighbour = among[among.indexOf(task) + step];
    if (!neighbour && document.activeElement === byId(id)) byId("close").focus();
    byId(id).disabled = !neighbour;
    byId(id).onclick = () => openTask(neighbour, wanted, among);
  }
  if (!byId("viewer").open) byId("viewer").showModal();
  byId("viewer").scrollTop = 0;
}

function setUpViewer() {
  const viewer = byId("viewer");
  byId("close").addEventListener("click", () => viewer.close());
  viewer.addEventListener("mousedown", (event) => {
    const { left, right, top, bottom } = viewer.getBoundingClientRect();
    const { clientX: x, clientY: y } = event;
    if (x < left || x > right || y < top || y > bottom) viewer.close();
  });
}
