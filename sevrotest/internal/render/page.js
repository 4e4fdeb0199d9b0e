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
  byId("verdict").textContent = trial.verdict.replace("_", " ");
  byId("verdict").className = "pill " + byId("verdict").textContent;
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
  if (!byId("trial").open) {
    byId("trial").showModal();
    byId("close").focus();
  }
  byId("trial").scrollTop = 0;
}

const rows = [...byId("grid").tBodies[0].rows].map(element => {
  const marks = [...element.querySelectorAll("button")];
  const checks = marks.filter(mark => !mark.closest(".baseline")).flatMap(mark => trials[mark.dataset.trial].sections?.find(s => s.name === "Checks")?.items ?? []);
  const words = new Set([element.querySelector(".name").textContent, ...checks.filter(check => check.tag === "failed").map(check => check.head)]);
  return { element, marks, text: [...words].join("\n").toLowerCase() };
});

// The grid is one stop for the Tab key: its current mark.
let shown = [], current;
function select(mark) {
  if (current) current.tabIndex = -1;
  if ((current = mark)) current.tabIndex = 0;
}

function filter() {
  const wanted = byId("filter").value.trim().toLowerCase();
  for (const { element, text } of rows) {
    element.hidden = !text.includes(wanted) || (byId("troubled").checked && !element.classList.contains("troubled"));
  }
  const left = rows.filter(row => !row.element.hidden);
  byId("shown").textContent = `${left.length} of ${rows.length}`;
  shown = left.filter(row => row.marks.length > 0);
  select(shown[0]?.marks[0]);
}

// beside returns the mark that an arrow key leads to, if there is one.
function beside(key) {
  const y = shown.findIndex(row => row.marks.includes(current)), x = shown[y].marks.indexOf(current);
  const level = row => row?.marks[Math.min(x, row.marks.length - 1)];
  return {
    ArrowLeft: shown[y].marks[x - 1] ?? shown[y - 1]?.marks.at(-1),
    ArrowRight: shown[y].marks[x + 1] ?? shown[y + 1]?.marks[0],
    ArrowUp: level(shown[y - 1]),
    ArrowDown: level(shown[y + 1]),
  }[key];
}

function openMark(mark) {
  if (!mark?.dataset.trial) return;
  select(mark);
  show(trials[mark.dataset.trial]);
}

const plain = event => !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey);

byId("filter").addEventListener("input", filter);
byId("troubled").addEventListener("change", filter);
byId("weakest")?.addEventListener("click", event => {
  if (!event.target.matches("button")) return;
  byId("filter").value = event.target.textContent.slice(0, 60); // a trial may hold only the start of a long name
  filter();
});
byId("grid").addEventListener("click", event => openMark(event.target));
byId("grid").addEventListener("keydown", event => {
  const mark = plain(event) && beside(event.key);
  if (!mark) return;
  event.preventDefault();
  select(mark);
  mark.focus();
});
byId("previous").addEventListener("click", () => openMark(beside("ArrowLeft")));
byId("next").addEventListener("click", () => openMark(beside("ArrowRight")));
byId("trial").addEventListener("keydown", event => plain(event) && /^Arrow(Left|Right)$/.test(event.key) && openMark(beside(event.key)));
byId("trial").addEventListener("close", () => current.focus());
filter();
