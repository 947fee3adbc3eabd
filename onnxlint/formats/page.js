"use strict";

const byId = (id) => document.getElementById(id);
const switches = [...document.querySelectorAll("input[name=severity]")];
const models = [...document.querySelectorAll(".model")].map((element) => {
  const name = element.querySelector("h2").textContent.toLowerCase();
  const findings = [...element.querySelectorAll(".finding")].map((finding) => ({
    element: finding,
    text: `${name} ${finding.textContent.toLowerCase()}`,
  }));
  // A check that could not run stays in view whatever the filters say.
  const incomplete = element.querySelector(".incomplete") !== null;
  return { element, name, findings, incomplete, openAtFirst: element.open };
});
const total = models.reduce((sum, model) => sum + model.findings.length, 0);

function filter() {
  const severities = switches.filter((box) => box.checked).map((box) => box.value);
  const rule = byId("rule").value;
  const words = byId("words").value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text) => words.every((word) => text.includes(word));
  const filtering = severities.length < switches.length || rule !== "" || words.length > 0;
  let shown = 0;
  for (const model of models) {
    let matches = 0;
    for (const { element, text } of model.findings) {
      const { severity, rule: own } = element.dataset;
      element.hidden = !(severities.includes(severity) && (rule === "" || rule === own) && hasWords(text));
      matches += !element.hidden;
    }
    const named = words.length > 0 && hasWords(model.name);
    model.element.hidden = filtering && matches === 0 && !named && !model.incomplete;
    model.element.open = filtering ? !model.element.hidden : model.openAtFirst;
    shown += matches;
  }
  byId("count").value = filtering ? `${shown} of ${total} shown` : "";
  byId("nothing").hidden = !filtering || shown > 0;
}

byId("filters").hidden = total === 0 && models.length < 2;
byId("filters").addEventListener("input", filter);
// A browser may bring back the state of the controls on a reload.
addEventListener("pageshow", filter);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.rule");
  if (link) byId(link.getAttribute("href").slice(1)).open = true;
});
