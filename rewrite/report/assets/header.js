// The top of the page: the model's name, the figures of the run, its error and its notes.

const wasRead = report.before.dialect !== "";

const change = (before, after) => (before === after ? before : `${before} → ${after}`);

function showHeader() {
  const dialect = (side) => side.dialect + (side.opset ? ` opset ${side.opset}` : "");
  const run = [
    isDiff ? "rewrite diff" : "rewrite",
    report.sources.join(", "),
    change(dialect(report.before), dialect(report.after)),
    wasRead && !isDiff && `${report.seconds.toFixed(2)} s`,
  ];
  document.title = byId("title").textContent = report.model ?? "A model";
  byId("run").textContent = joined(run, " · ");

  const figure = ([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text));
  setContent(byId("figures"), wasRead && Object.entries(figures()).map(figure));
  const items = listed(notes(), 6, (note) => note, "li");
  setContent(byId("notes"), items);
  if (hasFailed) {
    setContent(byId("error"), html("b", {}, "The run failed, and wrote no model."), html("pre", {}, report.error));
  }
}

function figures() {
  const { before, after, firings } = report;
  const sizes = {
    nodes: change(number(before.nodes), number(after.nodes)),
    constants: change(sizeInWords(before.constant_bytes), sizeInWords(after.constant_bytes)),
  };
  if (isDiff) return { ...sizes, differences: number(firings.length) };
  return { ...sizes, firings: number(firings.length), ...comparison(report.verification) };
}

// Only a run whose every output and step was compared is called verified.
function comparison(verification) {
  if (!verification?.compared.length) return { outputs: hasFailed ? "not verified" : "not compared" };
  const withoutIndex = (name) => name.replace(/\[[^\]]*\]$/, ""); // each item of a sequence is compared on its own
  const compared = new Set(verification.compared.flatMap((name) => [name, withoutIndex(name)]));
  const hasEachOutput = report.after.outputs.every((value) => compared.has(values[value].name));
  const hasEachStep = report.before.dialect === report.after.dialect && report.firings_before_verifying === 0;
  const largest = verification.largest_difference;
  const outcome = largest ? `within ${largest.toExponential(1)}` : "identical";
  return { [hasEachOutput && hasEachStep ? "verified" : "compared in part"]: outcome };
}

function notes() {
  const searchLink = ({ name }) => link({ search: name }, name);
  const inFloat32 = (group) => [`In float32, as ${group.reason}: `, listed(group.nodes, 3, searchLink)];
  const kept = report.precision?.float32.map(inFloat32) ?? [];
  return [...report.notes, ...kept, ...(report.verification ? verificationNotes(report.verification) : [])];
}

function verificationNotes({ absorbed_rules, not_compared }) {
  const early = distinct(report.firings.slice(0, report.firings_before_verifying).map((firing) => firing.rule));
  const reasons = [...not_compared, ...early.map((rule) => `the early firings of ${rule}, as both models have them`)];
  return [
    ...absorbed_rules.map((name) => `${name} changes its own values; other inputs may show it.`),
    ...reasons.map((reason) => `Not compared: ${reason}.`),
  ];
}
