"use strict";
const ITEMS_AT_ONCE = 20;
const LONG_TEXT = 60;

// Text enters the page as text nodes only, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function sortBy(header) {
  const table = header.closest("table");
  const column = header.cellIndex;
  const before = header.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : header.classList.contains("figure");
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const rows = [...table.tBodies[0].rows];
  const value = (row) => row.cells[column].dataset.value;
  const text = (row) => row.cells[column].textContent;
  const numeric = rows.some(value);
  const sign = descending ? -1 : 1;
  // A score that is missing or not ranked has no value, and stays last either way.
  rows.sort((one, other) =>
    numeric
      ? !value(one) - !value(other) || sign * (value(one) - value(other)) || 0
      : sign * text(one).localeCompare(text(other), undefined, { numeric: true }));
  table.tBodies[0].append(...rows);
}

function offerMetrics(section) {
  const select = section.querySelector("select");
  const show = () => {
    for (const part of section.querySelectorAll("[data-metric]")) part.hidden = part.dataset.metric !== select.value;
  };
  select.addEventListener("change", show);
  show();
}

function itemView(item, data) {
  const ordered = Array.isArray(item.gold);
  const picture = (name, alt, className = "") =>
    Object.hasOwn(data.pictures, name)
      ? element("img", { src: data.pictures[name], alt, title: alt, className })
      : element("small", { className }, name);
  const placed = (name) => picture(name, `Gold place ${item.gold.indexOf(name) + 1}`, name === item.gold[0] ? "top" : "");
  const answer = (given) => {
    if (!given?.length) return element("p", {}, element("small", {}, "(no answer)"));
    return ordered ? element("div", { className: "order" }, ...given.map(placed)) : element("p", { dir: "auto" }, given);
  };
  const outputs = item.outputs.map((output, row) =>
    element("div", { className: "output" },
      element("header", {}, data.labels[row], output.score && element("small", {}, `${data.metric} ${output.score}`)),
      answer(output.prediction),
      output.verdict && element("p", { className: "verdict" }, output.verdict)));
  const size = item.text.length > LONG_TEXT ? "text long" : "text";
  return element("article", {},
    element("div", { className: "source" },
      ...(ordered ? [] : (item.pictures ?? []).map((name) => picture(name, "The item's picture"))),
      element("p", { className: size, lang: item.language, dir: "auto" }, item.text),
      element("small", {}, [item.language, item.sense, ...(item.tones ?? [])].filter(Boolean).join(" · ")),
      element("p", { className: "label" }, "Gold"),
      answer(item.gold)),
    element("div", { className: "outputs" }, ...outputs));
}

function browse(section) {
  const [source, search, count, list, more] =
    ["script", "input", "output", ".items", ".more"].map((selector) => section.querySelector(selector));
  const data = JSON.parse(source.textContent);
  const folded = (text) => text.normalize("NFC").toLowerCase();
  const texts = data.items.map((item) => {
    const outputs = item.outputs.flatMap((output) => [output.prediction, output.verdict]);
    const parts = [item.id, item.language, item.text, item.gold, item.sense, ...(item.tones ?? []), ...outputs];
    return folded(parts.filter((part) => typeof part === "string").join("\n"));
  });
  let found = [];
  const showMore = () => {
    const next = found.slice(list.children.length, list.children.length + ITEMS_AT_ONCE);
    list.append(...next.map((item) => itemView(item, data)));
    more.hidden = list.children.length === found.length;
  };
  const find = () => {
    found = data.items.filter((_, place) => texts[place].includes(folded(search.value.trim())));
    count.textContent = `${found.length} of ${data.items.length}`;
    list.replaceChildren();
    showMore();
  };
  search.addEventListener("input", find);
  more.addEventListener("click", showMore);
  find();
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.parentElement.addEventListener("click", () => sortBy(button.parentElement));
}
document.querySelectorAll(".differences").forEach(offerMetrics);
document.querySelectorAll(".browser").forEach(browse);
