"use strict";
const byId = id => document.getElementById(id);
const trials = JSON.parse(byId("data").textContent);

// add is the only way that a trial's text enters the page, and never as markup.
function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text ?? "";
  return element;
}

function show(trial) {
  const detail = byId("detail");
  detail.replaceChildren();
  byId("title").textContent = trial.title;
  const facts = add(detail, "ul", "facts");
  for (const fact of trial.facts) add(facts, "li", "", fact);
  for (const section of trial.sections ?? []) {
    add(detail, "h3", "", section.name);
    for (const item of section.items) {
      const row = add(detail, "div", "item");
      add(row, "span", "tag " + item.tag, item.tag.replace("_", " "));
      const content = add(row, "div", "");
      if (item.head) add(content, "div", "head", item.head);
      if (item.body) add(content, "pre", "", item.body);
    }
  }
  if (trial.patch) {
    add(detail, "h3", "", "Changes");
    const patch = add(detail, "pre", "");
    for (const line of trial.patch.trimEnd().split("\n")) {
      const kind = /^(diff |--- |\+\+\+ )/.test(line) ? "muted" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
      add(patch, "span", kind ?? "", line || " ");
    }
  }
  byId("trial").showModal();
  byId("trial").scrollTop = 0;
}

const rows = [...byId("grid").tBodies[0].rows].map(element => {
  const checks = [...element.querySelectorAll("button")].flatMap(mark => trials[mark.dataset.trial].sections?.find(s => s.name === "Checks")?.items ?? []);
  const words = [element.cells[0].textContent, ...checks.filter(check => check.tag === "failed").map(check => check.head)];
  return { element, text: words.join("\n").toLowerCase() };
});

function filter() {
  const wanted = byId("filter").value.trim().toLowerCase();
  let shown = 0;
  for (const { element, text } of rows) {
    element.hidden = !text.includes(wanted) || (byId("troubled").checked && !element.classList.contains("troubled"));
    shown += !element.hidden;
  }
  byId("shown").textContent = `${shown} of ${rows.length}`;
}

byId("filter").addEventListener("input", filter);
byId("troubled").addEventListener("change", filter);
byId("grid").addEventListener("click", event => event.target.dataset.trial && show(trials[event.target.dataset.trial]));
filter();
