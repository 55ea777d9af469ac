"use strict";
const PAGE_SIZE = 25;
const COPIED_MILLISECONDS = 2000;
const DASHES = /\p{Dash}/gu;
// Without case, accents, apostrophes and quotation marks, which people type in many ways.
const folded = (text) => text.replace(/['`´ʼ\p{Quotation_Mark}]/gu, "").normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const number = (count) => count.toLocaleString("en");
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const queries = data.queries.map(
  ([id, text, split, groups, baseline, tuned, judged, documents, grades, before, after, unmatched]) => ({
    id, text, split, groups, baseline, tuned, judged, documents, grades, before, after, unmatched,
    change: tuned - baseline,
    findable: folded(`${id} ${text}`).replace(DASHES, ""),
  }),
);
const body = byId("table").tBodies[0];
const filters = ["find", "split", "group", "outcome"].map(byId);
const view = { key: "change", direction: 1, page: 0, rows: [], printing: false, opened: new Set() };

// Every text reaches the page through here, as a text node.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function hit(query, place, rank, remark, className = "") {
  const [key, title] = [data.keys, data.titles].map((list) => list[query.documents[place]]);
  const grade = query.grades[place];
  const about = element("small", "", "id ", element("bdi", "", key), remark && element("strong", "", remark));
  return element(
    "div",
    `hit ${className} ${grade > 0 ? "relevant" : ""}`,
    element("span", "", rank),
    element("div", "", element("bdi", "", title), about),
    element("span", "", grade === "" ? "unjudged" : `grade ${grade}`),
  );
}

function rankings(query) {
  const moved = (place, rank) => {
    const was = query.before.indexOf(place);
    return was < 0 ? "new" : was === rank ? "" : `was ${was + 1}`;
  };
  const column = (heading, hits) =>
    element("div", "ranking", element("h4", "", heading), ...(hits.length ? hits : ["No hits."]));
  const before = query.before.map((place, rank) =>
    query.after.includes(place) ? hit(query, place, rank + 1, "") : hit(query, place, rank + 1, "dropped out", "dropped"),
  );
  const lost = query.before.filter((place) => query.grades[place] > 0 && !query.after.includes(place)).length;
  const after = query.after.map((place, rank) => hit(query, place, rank + 1, moved(place, rank)));
  const missed = [...query.documents.keys()]
    .filter((place) => !query.before.includes(place) && !query.after.includes(place))
    .map((place) => hit(query, place, "", query.unmatched.includes(place) ? "shares no term with the query" : ""));
  const sides = [
    column(`Baseline: ${query.baseline.toFixed(3)}`, before),
    column(`Tuned: ${query.tuned.toFixed(3)}`, after),
  ];
  const about = [`Query ${query.id}`, query.split ? "validation" : "train", ...query.groups.map((g) => data.groups[g])];
  const cell = element(
    "td",
    "",
    element("p", "quiet", about.join(" · ")),
    lost ? element("p", "down", `${lost} relevant ${lost > 1 ? "documents" : "document"} dropped out of the top hits.`) : "",
    element("div", "pair", ...sides),
    missed.length ? column("Relevant, but in neither list (up to five)", missed) : "",
  );
  return fullRow("rankings", cell);
}

function fullRow(className, cell) {
  cell.colSpan = [...byId("table").rows[0].cells].filter((heading) => heading.offsetWidth).length;
  return element("tr", className, cell);
}

// A change too small for three places keeps its first digit, so that a loss never reads as zero.
function signed(change) {
  const digits = change && Math.abs(change) < 0.0005 ? change.toFixed(6).replace(/([1-9])\d*/, "$1") : change.toFixed(3);
  return (change > 0 ? "+" : "") + digits;
}

function rowsOf(query) {
  const opener = element("button", "link", element("bdi", "", query.text));
  const tone = query.change > 0 ? "up" : query.change < 0 ? "down" : "quiet";
  const row = element(
    "tr",
    "query",
    element("td", "", opener),
    element("td", "quiet wide", query.split ? "validation" : "train"),
    element("td", "number quiet wide", `${Math.round(100 * query.judged)}%`),
    element("td", "number wide", query.baseline.toFixed(3)),
    element("td", "number", query.tuned.toFixed(3)),
    element("td", `number ${tone}`, signed(query.change)),
  );
  opener.ariaExpanded = view.opened.has(query);
  opener.addEventListener("click", () => {
    if (view.opened.delete(query)) {
      row.nextSibling.remove();
    } else {
      view.opened.add(query);
      row.after(rankings(query));
    }
    opener.ariaExpanded = view.opened.has(query);
  });
  return view.opened.has(query) ? [row, rankings(query)] : [row];
}

function showPage(page) {
  view.page = page;
  const first = page * PAGE_SIZE;
  const shown = view.rows.slice(first, first + PAGE_SIZE);
  const all = view.rows.length;
  // The first page holds one extreme, such as the worst losses. A printout has no next page, so it gets the other too.
  const last = view.printing && page === 0 ? view.rows.slice(Math.max(PAGE_SIZE, all - PAGE_SIZE)) : [];
  const skipped = last.length && all - PAGE_SIZE - last.length;
  const gap = skipped ? [fullRow("gap", element("td", "quiet", `… ${number(skipped)} more …`))] : [];
  body.replaceChildren(...shown.flatMap(rowsOf), ...gap, ...last.flatMap(rowsOf));
  const range = skipped
    ? `The first and last ${PAGE_SIZE}`
    : `${number(first + 1)} to ${number(first + shown.length + last.length)}`;
  byId("count").textContent = all ? `${range} of ${number(all)}` : "No query matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_SIZE >= view.rows.length;
}

function filter() {
  const [find, split, group, outcome] = filters.map((input) => input.value);
  const words = folded(find).replace(DASHES, " ").split(/\s+/);
  view.rows = queries.filter(
    (query) =>
      words.every((word) => query.findable.includes(word)) &&
      (split === "" || query.split === +split) &&
      (group === "" || query.groups.includes(+group)) &&
      (outcome === "" || Math.sign(query.change) === +outcome),
  );
  byId("selection").textContent = describeSelection();
  showPage(0);
}

// Paper has no controls, so this says what they hold.
function describeSelection() {
  const chosen = filters
    .filter((input) => input.value.trim())
    .map((input) => (input.selectedOptions ? `${input.ariaLabel.toLowerCase()}: ${input.selectedOptions[0].text}` : `“${input.value.trim()}”`));
  const [better, worse, same] = [1, -1, 0].map((sign) => number(view.rows.filter((query) => Math.sign(query.change) === sign).length));
  const which = chosen.length ? `Filtered by ${chosen.join("; ")}` : "All queries";
  return `${which} (${better} better, ${worse} worse, ${same} unchanged).`;
}

function sort(key, direction) {
  Object.assign(view, { key, direction });
  const compare = key === "text" ? new Intl.Collator().compare : (a, b) => a - b;
  queries.sort((a, b) => direction * compare(a[key], b[key]));
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentNode.ariaSort = button.dataset.sort !== key ? "none" : direction > 0 ? "ascending" : "descending";
  }
  filter();
}

function reveal(id) {
  for (const input of filters) input.value = "";
  filter();
  const place = queries.findIndex((query) => query.id === id);
  view.opened.add(queries[place]);
  showPage(Math.floor(place / PAGE_SIZE));
  const row = body.querySelectorAll(".query")[place % PAGE_SIZE];
  row.querySelector("button").focus();
  row.scrollIntoView();
}

async function copy(button) {
  const text = button.closest("div").querySelector("pre");
  getSelection().selectAllChildren(text);
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  clearTimeout(button.reset);
  button.reset = setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
}

function turnPage(by) {
  showPage(view.page + by);
  byId("table").focus({ preventScroll: true });
  byId("table").scrollIntoView();
}

function setPrinting(printing) {
  view.printing = printing;
  showPage(view.page);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { sort: key, query } = button.dataset;
  if (key) sort(key, key === view.key ? -view.direction : 1);
  if (query !== undefined) reveal(query);
  if (button.className === "copy") copy(button);
  if (button.id) turnPage(button.id === "next" ? 1 : -1);
});
for (const input of filters) input.addEventListener("input", filter);
// On Back, the browser puts the controls' values back after this script has run, and sends no input event.
addEventListener("pageshow", (event) => event.persisted || filter());
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
data.groups.forEach((name, place) => byId("group").add(new Option(name, place)));
sort("tuned", 1);
sort("change", 1);
