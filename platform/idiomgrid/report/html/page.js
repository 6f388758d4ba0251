"use strict";
const ITEMS_AT_ONCE = 20;
const LONG_TEXT = 60;

// The view's state lives in the address, so that Back, reloading and a shared link all show the same.
let state = new URLSearchParams();
const restorers = [];

function remember(name, value, usual = "") {
  if (value === usual) state.delete(name);
  else state.set(name, value);
  try {
    history.replaceState(null, "", `#${state}`);
  } catch {
    // A sandboxed frame, such as MLflow's, has no address of its own.
  }
}

function restore() {
  state = new URLSearchParams(location.hash.slice(1));
  for (const restorer of restorers) restorer();
}

// Text enters the page as text nodes only, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function sortable(table, number) {
  const name = `table${number}`;
  const headers = [...table.tHead.rows[0].cells];
  const original = [...table.tBodies[0].rows];
  const show = () => {
    const [column, direction] = (state.get(name) ?? "").split(".");
    const rows = [...original];
    for (const header of headers) header.removeAttribute("aria-sort");
    if (direction && headers[column]) {
      headers[column].setAttribute("aria-sort", direction === "descending" ? direction : "ascending");
      const value = (row) => row.cells[column].dataset.value;
      const text = (row) => row.cells[column].textContent;
      const numeric = rows.some(value);
      const sign = direction === "descending" ? -1 : 1;
      // A score that is missing or not ranked has no value, and stays last either way.
      rows.sort((one, other) =>
        numeric
          ? !value(one) - !value(other) || sign * (value(one) - value(other)) || 0
          : sign * text(one).localeCompare(text(other), undefined, { numeric: true }));
    }
    if (rows.some((row, place) => table.tBodies[0].rows[place] !== row)) table.tBodies[0].append(...rows);
  };
  for (const header of headers.filter((header) => header.querySelector("button"))) {
    header.addEventListener("click", () => {
      const before = header.getAttribute("aria-sort");
      const largestFirst = header.classList.contains("figure") && !header.textContent.endsWith("↓");
      const descending = before ? before === "ascending" : largestFirst;
      remember(name, `${header.cellIndex}.${descending ? "descending" : "ascending"}`);
      show();
    });
  }
  restorers.push(show);
}

function foldable(details, number) {
  const name = `open${number}`;
  const usual = String(details.open);
  details.addEventListener("toggle", () => {
    if ((state.get(name) ?? usual) !== String(details.open)) remember(name, String(details.open), usual);
  });
  restorers.push(() => { details.open = (state.get(name) ?? usual) === "true"; });
}

function itemView(place, data, rows, metric, labels) {
  const item = Object.fromEntries(Object.entries(data.items).map(([name, column]) => [name, column[place]]));
  const ordered = Array.isArray(item.gold);
  const picture = (name, alt, className = "") =>
    Object.hasOwn(data.pictures, name)
      ? element("img", { src: data.pictures[name], alt, title: alt, className })
      : element("small", { className }, ordered && item.pictures?.length ? alt : ordered ? name : "");
  const placed = (name) => picture(name, `Gold place ${item.gold.indexOf(name) + 1}`, name === item.gold[0] ? "top" : "");
  const answer = (given) => {
    if (!given?.length) return element("p", {}, element("small", {}, "(no answer)"));
    return ordered ? element("div", { className: "order" }, ...given.map(placed)) : element("p", { dir: "auto" }, given);
  };
  const { label, decimals } = data.metrics[metric];
  const outputs = rows.map((row) => {
    const score = row.scores[metric]?.[place];
    const verdict = row.verdicts[place];
    return element("div", { className: "output" },
      element("header", {}, row.label, score != null && element("small", {}, `${label} ${score.toFixed(decimals)}`)),
      answer((row.picks[metric] ?? row.predictions)[place]),
      verdict && !item.options && element("p", { className: "verdict" }, element("b", {}, "What the judges read in this answer"), verdict));
  });
  return element("article", {},
    element("div", { className: "source" },
      ...(ordered ? [] : (item.pictures ?? []).map((name) => picture(name, "The item's picture"))),
      element("p", { className: item.text?.length > LONG_TEXT ? "text long" : "text", lang: item.language, dir: "auto" }, item.text),
      element("small", {}, labels.join(" · ")),
      item.options && element("ol", {}, ...item.options.map((option) => element("li", { dir: "auto" }, option))),
      element("p", { className: "label" }, "Gold"),
      answer(item.gold)),
    element("div", { className: "outputs" }, ...outputs));
}

// Gives a function that lists the items which the controls ask for.
function itemBrowser(section, chosen) {
  const [source, count, list, more] =
    ["script", "output", ".items", ".more"].map((selector) => section.querySelector(selector));
  const data = JSON.parse(source.textContent);
  const all = data.items.id.map((_, place) => place);
  const filters = data.filters.map(({ name, values }) =>
    ({ name, values: new Map(Object.entries(values).map(([value, places]) => [value, new Set(places)])) }));
  const labels = (place) =>
    filters.flatMap(({ values }) => [...values].filter(([, places]) => places.has(place)).map(([value]) => value));
  const folded = (text) => text.normalize("NFC").toLowerCase();
  let texts;
  const text = (place) => {
    texts ??= all.map((at) => {
      const parts = [data.items.id[at], data.items.text[at], data.items.gold[at], ...data.rows.map((row) => row.predictions[at])];
      return folded(parts.filter((part) => typeof part === "string").join("\n"));
    });
    return texts[place];
  };
  let found = [];
  let rows = [];
  const showMore = () => {
    const next = found.slice(list.children.length, list.children.length + ITEMS_AT_ONCE);
    list.append(...next.map((place) => itemView(place, data, rows, chosen("metric"), labels(place))));
    more.hidden = list.children.length === found.length;
  };
  more.addEventListener("click", showMore);

  return () => {
    const [metric, order, search] = [chosen("metric"), chosen("order"), folded(chosen("search").trim())];
    const picked = [...new Set([chosen("row"), chosen("against")].filter(Boolean))].map((number) => data.rows[number]);
    rows = picked.length > (order === "disputed" ? 1 : 0) ? picked : data.rows;
    const wanted = filters.map(({ name, values }) => values.get(chosen(`by.${name}`))).filter(Boolean);
    found = all.filter((place) => wanted.every((places) => places.has(place)) && (!search || text(place).includes(search)));
    if (order) {
      const merits = (place, among) => among.map((row) => row.scores[metric]?.[place])
        .filter((score) => score != null).map((score) => score * data.metrics[metric].sign);
      const keys = all.map((place) => {
        const scores = merits(place, rows);
        if (!scores.length) return Infinity;
        if (order === "worst") return scores.reduce((sum, score) => sum + score) / scores.length;
        // One picked row is set against the row that is farthest from it.
        const from = picked.length === 1 ? merits(place, picked) : scores;
        return from.length ? -Math.max(Math.max(...scores) - Math.min(...from), Math.max(...from) - Math.min(...scores)) : Infinity;
      });
      found.sort((one, other) => keys[one] - keys[other] || one - other);
    }
    count.textContent = `${found.length} of ${all.length}`;
    list.replaceChildren();
    showMore();
  };
}

function board(section) {
  const controls = new Map([...section.querySelectorAll("select, input")].map((control) => [control.name, control]));
  const chosen = (name) => controls.get(name)?.value ?? "";
  const listItems = itemBrowser(section.querySelector(".browser"), chosen);
  let shown;
  const show = () => {
    const asked = JSON.stringify([...controls.keys()].map(chosen));
    if (asked === shown) return;
    shown = asked;
    for (const part of section.querySelectorAll("[data-metric]")) part.hidden = part.dataset.metric !== chosen("metric");
    listItems();
  };
  for (const [name, control] of controls) {
    const key = `${section.id}.${name}`;
    const usual = control.querySelector("[selected]")?.value ?? "";
    control.addEventListener("input", () => {
      remember(key, control.value, usual);
      show();
    });
    restorers.push(() => {
      control.value = state.get(key) ?? usual;
      if (control.selectedIndex === -1) control.value = usual;
    });
  }
  restorers.push(show);
}

document.querySelectorAll(".sortable").forEach(sortable);
document.querySelectorAll("details").forEach(foldable);
document.querySelectorAll(".board").forEach(board);
restore();
// A browser may put its own idea of the controls back after the script has run.
addEventListener("pageshow", restore);
addEventListener("hashchange", restore);
