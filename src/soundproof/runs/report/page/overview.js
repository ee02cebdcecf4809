function figure(title, caption, body, kind = "") {
  return el("figure", { class: `card ${kind}` }, el("figcaption", {}, el("h3", {}, title), caption && muted(caption)), body);
}

/** The runs' `field`, a list of {label, value, note}, as one term for each label with a value for each run. */
function terms(field, attributes, show) {
  const labels = new Set(report.runs.flatMap((run) => run[field].map((item) => item.label)));
  return [...labels].map((label) =>
    el("div", attributes, el("dt", { class: "muted" }, label), report.runs.map((run, i) => {
      const item = run[field].find((each) => each.label === label) ?? { value: "–" };
      return el("dd", { class: `run-${i}` }, show(item, paired && el("span", { class: "muted" }, letter(i))));
    })));
}

function showOverview(chooseReason) {
  const { runs, tasks, comparison } = report;
  fill(byId("runs"), runs.map((run, i) =>
    muted([dot(i), paired && el("b", {}, letter(i), run.name, " · "), run.about.join(" · ")])));
  fill(byId("notices"), report.notices.map((text) => el("p", { class: "notice" }, text)));
  fill(byId("headline"), terms("headline", { class: "card" }, ({ value, note }, which) => [
    el("strong", {}, which, value), note && muted(note),
  ]));
  const means = runs.map((_, run) => tasks.map((task) => task.runs[run]?.mean).filter(present));
  const changes = comparison.map(({ label, value, note }) =>
    el("div", {}, el("dt", { class: "muted" }, label), el("dd", {}, value), note && el("dd", {}, muted(note))));
  const spending = terms("spending", {}, ({ value }, which) => [which, value]);
  fill(byId("charts"),
    paired && figure("From A to B", "On the tasks that both runs graded", el("dl", { class: "facts" }, changes), "full"),
    figure("pass@k", `${runs.some((run) => run.pass_at_k.at(-1)?.short_tasks) ? "Errs low where a task has fewer than k samples" : "Unbiased estimate"}, with its 95% interval`, passChart(runs.map((run) => run.pass_at_k))),
    figure("Difficulty", "Number of tasks at each mean reward", difficultyChart(means)),
    figure("Reasons", "Share of attempts. Choose one to see its tasks", reasonChart(chooseReason)),
    figure("Time and cost", null, spending.length ? el("dl", { class: "facts" }, spending) : muted("Not recorded."), "full"));
}
