const PLOT = { width: 360, height: 215, left: 40, right: 348, top: 10, bottom: 178 };

const plotY = (share) => PLOT.bottom - share * (PLOT.bottom - PLOT.top);
const tick = (x, text) => svg("text", { x, y: PLOT.bottom + 15, "text-anchor": "middle" }, text);

/** Axes with five grid lines, labelled by `level(share of the height)`. */
function plot(description, axis, level, ...marks) {
  const grid = [0, 0.25, 0.5, 0.75, 1].map((share) => [
    svg("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: plotY(share), y2: plotY(share) }),
    svg("text", { x: PLOT.left - 6, y: plotY(share) + 4, "text-anchor": "end" }, level(share)),
  ]);
  const title = svg("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 3, "text-anchor": "middle" }, axis);
  const frame = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": description };
  return svg("svg", frame, grid, title, marks);
}

function passChart(curves) {
  const ks = [...new Set(curves.flat().map((point) => point.k))].sort((a, b) => a - b);
  if (!ks.length) return muted("This run gives no unbiased estimate.");
  const span = Math.log(ks.at(-1));
  const x = (k) => PLOT.left + 12 + (span ? Math.log(k) / span : 0.5) * (PLOT.right - PLOT.left - 24);
  const path = (points, field) => points.map((p) => `${x(p.k)},${plotY(p[field] ?? p.value)}`).join(" ");
  const describe = (p, run) =>
    `${letter(run)}pass@${p.k} ${percent(p.value)}` + (present(p.low) ? ` (${percent(p.low)} to ${percent(p.high)})` : "");
  const marks = curves.map((points, run) =>
    svg("g", { class: `run-${run}` },
      svg("polygon", { class: "band", points: `${path(points, "high")} ${path([...points].reverse(), "low")}` }),
      svg("polyline", { class: "curve", points: path(points, "value") }),
      points.map((p) =>
        svg("circle", { class: "mark", cx: x(p.k), cy: plotY(p.value), r: 3.5 }, svg("title", {}, describe(p, run))))));
  const roomy = ks.filter((k, i) => i === ks.length - 1 || x(ks[i + 1]) - x(k) > 20);
  const description = curves.flatMap((points, run) => points.map((p) => describe(p, run))).join(", ");
  return plot(description, "k", (share) => `${100 * share}%`, marks, roomy.map((k) => tick(x(k), k)));
}

/** Tasks by mean reward. Exactly 0 and exactly 1 have bins of their own, since they teach nothing. */
function difficultyChart(means) {
  const names = ["0", ...Array.from({ length: 10 }, (_, i) => `${i / 10} to ${(i + 1) / 10}`), "1"];
  const bin = (mean) => (mean === 1 ? 11 : mean === 0 ? 0 : Math.max(1, Math.ceil(mean * 10 - 1e-9)));
  const series = means.map((values) => names.map((_, i) => values.filter((mean) => bin(mean) === i).length));
  const quarter = Math.max(1, ...series.flat()) / 4;
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(quarter)));
  const top = 4 * Math.ceil(quarter / unit) * unit;
  const step = (PLOT.right - PLOT.left) / 13;
  const left = (i) => PLOT.left + step * (i + (i > 0) / 2 + (i > 10) / 2);
  const width = (step - 3) / series.length;
  const describe = (n, i, run) => `${letter(run)}${names[i]}: ${count(n)} task${n === 1 ? "" : "s"}`;
  const bars = series.map((counts, run) => counts.map((n, i) => {
    const y = plotY(n / top);
    const shape = { x: left(i) + 1.5 + run * width, y, width, height: PLOT.bottom - y, rx: 2 };
    return svg("rect", { class: `mark run-${run}`, ...shape }, svg("title", {}, describe(n, i, run)));
  }));
  const ticks = [2, 4, 6, 8].map((i) => tick(left(i + 1), i / 10));
  ticks.push(tick(left(0) + step / 2, "0"), tick(left(11) + step / 2, "1"));
  const description = series.flatMap((counts, run) => counts.map((n, i) => describe(n, i, run))).join(", ");
  return plot(description, "mean reward", (share) => count(top * share), bars, ticks);
}

/** A bar of [tone, share] parts. */
function meter(parts, description) {
  const pieces = parts.filter(([, share]) => share > 0).map(([tone, share]) => {
    const piece = el("span", { class: tone });
    piece.style.width = `max(2px, ${100 * share}%)`;
    return piece;
  });
  return el("div", { class: "meter", role: "img", "aria-label": description, title: description }, pieces);
}

function reasonChart(choose) {
  if (!report.reasons.length) return muted("Nothing was graded.");
  const totals = report.runs.map((_, run) => sum(report.reasons.map((reason) => reason.counts[run])) || 1);
  const rows = report.reasons.map(({ name, tone, counts }) => {
    const shares = counts.map((n, run) => n / totals[run]);
    const bar = (share, run) => meter([[paired ? `run-${run}` : tone, share]], `${letter(run)}${count(counts[run])} attempts`);
    return [
      button({ class: "plain", click: () => choose(name) }, name),
      el("div", {}, shares.map(bar)),
      el("div", { class: "number" }, shares.map((share) => el("span", {}, percent(share)))),
    ];
  });
  return el("div", { class: "reasons" }, rows);
}
