"use strict";
const ITEMS_AT_ONCE = 20;
const LONG_TEXT = 60;

// The view's state lives in the address, so that Back, reloading and a shared link all show the same.
let state = new URLSearchParams();
const restorers = [];

// A sandboxed frame has no address of its own, so the page around it keeps the state, as that of `idiomgrid ui` does.
const framed = parent !== window;

function remember(name, value, usual = "", how = "replaceState") {
  if (value === usual) state.delete(name);
  else state.set(name, value);
  if (framed) parent.postMessage({ view: String(state), how }, "*");
  else history[how](null, "", `#${state}`);
}

function restore(view) {
  state = new URLSearchParams(view);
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
    const rows = [...original].sort((one, other) => (one.dataset.place ?? 0) - (other.dataset.place ?? 0));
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
  table.addEventListener("ranked", show);
  restorers.push(show);
}

function scrollable(box) {
  const mark = () => {
    box.parentNode.classList.toggle("scrolls", box.scrollWidth > box.clientWidth + 1);
    box.parentNode.classList.toggle("goes-on", box.scrollWidth > box.clientWidth + box.scrollLeft + 1);
  };
  new ResizeObserver(mark).observe(box);
  box.addEventListener("scroll", mark);
}

// The axes fit the curves that are ticked. Each row has its own dashes, so that one shows through another.
function lossPlot(figure) {
  const [series, svg, boxes] = [JSON.parse(figure.dataset.series), figure.querySelector("svg"), [...figure.querySelectorAll("input")]];
  const add = (tag, attributes, text = "") => {
    const made = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
  };
  const draw = () => {
    svg.replaceChildren();
    const points = series.filter((_, number) => boxes[number].checked).flatMap(({ lines }) => lines.flat());
    if (!points.length) return;
    const ends = (axis) => [Math.min, Math.max].map((pick) => points.reduce((end, point) => pick(end, point[axis]), points[0][axis]));
    const [[, last], [low, high]] = [ends(0), ends(1)];
    const [x, y] = [(step) => 44 + 322 * step / last, (loss) => 196 - 186 * (loss - low) / (high - low || 1)];
    for (const share of [0, 0.5, 1]) {
      const [step, loss] = [Math.round(share * last), low + share * (high - low)];
      add("line", { class: "tick", x1: 44, x2: 366, y1: y(loss), y2: y(loss) });
      add("text", { x: 38, y: y(loss) + 4, "text-anchor": "end" }, loss.toPrecision(3));
      add("text", { x: x(step), y: 214, "text-anchor": "middle" }, step);
    }
    series.forEach(({ lines, colour }, number) => {
      for (const line of boxes[number].checked ? lines : []) {
        const path = [line[0], ...line].map(([step, loss]) => `${x(step)},${y(loss)}`).join(" ");
        add("polyline", { points: path, stroke: colour, "stroke-dasharray": number ? `${2 + 12 / number} ${3 + number}` : "none" });
      }
    });
  };
  figure.addEventListener("input", draw);
  draw();
}

function foldable(details, number) {
  const name = `open${number}`;
  const usual = String(details.open);
  details.addEventListener("toggle", () => {
    if ((state.get(name) ?? usual) !== String(details.open)) remember(name, String(details.open), usual);
  });
  restorers.push(() => { details.open = (state.get(name) ?? usual) === "true"; });
}

// How often a row picked an option, of all the times that the item was asked: in each order and each wording.
function timesPicked(row, picks, index) {
  const count = picks.filter((pick) => pick === index).length;
  if (picks.length === 1) return "";
  return row.counted ? ` (${count} of ${picks.length} times)` : " (in some orders)";
}

// "right" if the row picked the gold option every time, "wrong" if at most half of the time, and otherwise nothing.
function outcomeOf(row, metric, place, gold) {
  const picks = row.picks[metric]?.[place];
  if (!picks) return undefined;
  let share = picks.filter((pick) => pick === gold).length / picks.length;
  if (!row.counted && share > 0 && share < 1) share = (row.scores.accuracy ?? row.scores[metric])[place];
  if (share === 1) return "right";
  return share <= 0.5 ? "wrong" : undefined;
}

function itemView(place, data, rows, metric, labels) {
  const item = Object.fromEntries(Object.entries(data.items).map(([name, column]) => [name, column[place]]));
  const ordered = Array.isArray(item.gold);
  const picture = (name, alt, className = "") =>
    Object.hasOwn(data.pictures, name)
      ? element("button", { type: "button", className: "zoom", title: `${alt}. Click to enlarge` },
        element("img", { src: data.pictures[name], alt, className }))
      : element("small", { className }, ordered && !item.pictures?.length ? name : `(${alt}: not in this page)`);
  const placed = (name) => picture(name, `Gold place ${item.gold.indexOf(name) + 1}`, name === item.gold[0] ? "top" : "");
  const answer = (given) => {
    if (!given?.length) return element("p", {}, element("small", {}, "(no answer)"));
    if (ordered) return element("div", { className: "order" }, ...given.map(placed));
    return element("p", { className: "said", dir: "auto" }, given);
  };
  const picksOf = (row) => row.picks[metric]?.[place] ?? [];
  const choice = (row) => {
    const picks = picksOf(row);
    const name = (index) => {
      if (index === null) return "No option: a tie, or a reply that could not be read";
      return item.option_pictures ? `Picture ${index + 1}` : `${index + 1}. ${item.options[index]}`;
    };
    const lines = [...item.options.keys(), null].filter((index) => picks.includes(index));
    return lines.map((index) => element("p", { className: "said", dir: "auto" }, name(index) + timesPicked(row, picks, index)));
  };
  const option = (text, index) => {
    const pickers = rows.filter((row) => picksOf(row).includes(index));
    return element("li", { className: index === item.answer ? "gold" : "", dir: "auto" },
      item.option_pictures ? picture(item.option_pictures[index], `Option ${index + 1}`) : element("span", {}, text),
      index === item.answer && element("mark", { className: "right" }, "gold"),
      ...pickers.map((row) => element("mark", { className: "pick" }, `picked by ${row.label}${timesPicked(row, picksOf(row), index)}`)));
  };
  const fields = Object.entries(data.fields).filter(([, values]) => values[place])
    .map(([name, values]) => element("p", { className: "field", dir: "auto" }, `${name}: `, element("b", {}, String(values[place]))));
  const { label, decimals } = data.metrics[metric];
  const outputs = rows.map((row) => {
    const [score, verdict, refusal] = [row.scores[metric]?.[place], row.verdicts[place], row.refusals[place]];
    const exchanges = row.exchanges[place];
    return element("div", { className: "output" },
      element("header", {}, row.label, element("small", {}, `${label} ${score?.toFixed(decimals) ?? "not scored"}`)),
      refusal && element("p", { className: "warning" }, `Refused: ${refusal}`),
      ...(item.options ? choice(row) : [!refusal && answer(row.predictions[place])]),
      exchanges.length > 0 && element("details", { className: "exchanges" },
        element("summary", {}, exchanges.length > 1 ? `The model's ${exchanges.length} replies` : "The model's reply"),
        ...exchanges.map((text) => element("p", { dir: "auto" }, text))),
      verdict && element("p", { className: "verdict" }, data.judged && element("b", {}, "What the judges read in this answer"), verdict));
  });
  return element("article", {},
    element("div", { className: "source" }, ...fields,
      element("p", { className: item.text?.length > LONG_TEXT ? "text long" : "text", lang: item.language, dir: "auto" }, item.text),
      element("small", {}, [item.id, ...labels].join(" · ")),
      !ordered && element("div", { className: "pictures" }, ...(item.pictures ?? []).map((name) => picture(name, "The item's picture"))),
      ...(item.options ? [element("ol", {}, ...item.options.map(option))] : [element("p", { className: "label" }, "Gold"), answer(item.gold)])),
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
    filters.filter(({ name }) => name !== "answer").flatMap(({ values }) => [...values].filter(([, places]) => places.has(place)).map(([value]) => value));
  const folded = (text) => text.normalize("NFC").toLowerCase();
  let texts;
  const text = (place) => {
    texts ??= all.map((at) => {
      const parts = [data.items.id[at], data.items.text[at], data.items.gold[at], ...(data.items.options[at] ?? []),
        ...Object.values(data.fields).map((values) => values[at]), ...data.rows.map((row) => row.predictions[at])];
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
    const outcome = chosen("outcome");
    const [own, rival] = ["row", "against"].map((name) => data.rows[chosen(name)]);
    const named = [...new Set([own, rival].filter(Boolean))];
    rows = named.length > (order === "disputed" || outcome ? 1 : 0) ? named : data.rows;
    const merits = (place, among) => among.map((row) => row.scores[metric]?.[place])
      .filter((score) => score != null).map((score) => score * data.metrics[metric].sign);
    // By how much Row is ahead of Against, and behind it. Where one is not chosen, any row may stand there.
    const gaps = (place) => {
      const [ours, theirs] = [own, rival].map((row) => merits(place, row ? [row] : data.rows));
      return { wins: Math.max(...ours) - Math.min(...theirs), losses: Math.max(...theirs) - Math.min(...ours) };
    };
    const gap = (place, kind) => gaps(place)[kind] ?? Math.max(...Object.values(gaps(place)));
    const hasOutcome = (place) => {
      if (!data.items.options[place] || outcome === "better" || outcome === "worse") {
        return gap(place, { better: "wins", worse: "losses" }[outcome] ?? outcome) > 0;
      }
      const any = (row, kind) => (row ? [row] : data.rows).some((one) => outcomeOf(one, metric, place, data.items.answer[place]) === kind);
      const [wins, losses] = [any(own, "right") && any(rival, "wrong"), any(own, "wrong") && any(rival, "right")];
      return { wins, losses, split: wins || losses }[outcome];
    };
    const wanted = filters.map(({ name, values }) => values.get(chosen(`by.${name}`))).filter(Boolean);
    found = all.filter((place) => wanted.every((places) => places.has(place))
      && (!search || text(place).includes(search)) && (!outcome || hasOutcome(place)));
    let unscored = [];
    if (order) {
      const mean = (scores) => scores.reduce((sum, score) => sum + score, 0) / scores.length;
      const keys = all.map((place) => (order === "worst" ? mean(merits(place, rows)) : -gap(place)));
      unscored = found.filter((place) => !Number.isFinite(keys[place]));
      const scored = found.filter((place) => Number.isFinite(keys[place]));
      found = [...scored.sort((one, other) => keys[one] - keys[other] || one - other), ...unscored];
    }
    count.textContent = `${found.length} of ${all.length}${unscored.length ? `; the last ${unscored.length} have no score` : ""}`;
    list.replaceChildren();
    showMore();
  };
}

function board(section) {
  const controls = new Map([...section.querySelectorAll("select, input[name]")].map((control) => [control.name, control]));
  const chosen = (name) => controls.get(name)?.value ?? "";
  const tables = new Map([...section.querySelectorAll(".ranked table")].map((table) => [table, [...table.tBodies[0].rows]]));
  const rank = (ranking) => tables.forEach((rows, table) => {
    ranking.forEach(([index, place], position) => {
      rows[index].dataset.place = position;
      for (const cell of rows[index].querySelectorAll(".rank")) cell.textContent = cell.dataset.value = place;
    });
    table.dispatchEvent(new Event("ranked"));
  });
  let listItems;
  let shown;
  const show = () => {
    const asked = JSON.stringify([...controls.keys()].map(chosen));
    if (section.hidden || asked === shown) return;
    shown = asked;
    for (const part of section.querySelectorAll("[data-metric]")) part.hidden = part.dataset.metric !== chosen("metric");
    rank(JSON.parse(section.querySelector("[data-ranking]:not([hidden])").dataset.ranking));
    (listItems ??= itemBrowser(section.querySelector(".browser"), chosen))();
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

// Of several boards one is shown at a time, or else the overview.
const boards = [...document.querySelectorAll(".board")];
restorers.push(() => {
  const open = boards.length > 1 ? boards.find(({ id }) => id === state.get("set")) : boards[0];
  for (const section of boards) section.hidden = section !== open;
  for (const part of document.querySelectorAll(".home")) part.hidden = Boolean(open);
});

const dialog = document.querySelector("dialog");
dialog.addEventListener("click", () => dialog.close());
addEventListener("click", (event) => {
  const [link, zoom] = ["a[href^='#set=']", ".zoom"].map((selector) => event.target.closest(selector));
  if (zoom) {
    dialog.firstChild.src = zoom.firstChild.src;
    dialog.showModal();
  } else if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    remember("set", link.getAttribute("href").slice("#set=".length), "", "pushState");
    for (const restorer of restorers) restorer();
    scrollTo(0, 0);
  }
});

document.querySelectorAll(".sortable").forEach(sortable);
document.querySelectorAll(".scroll").forEach(scrollable);
document.querySelectorAll(".curves figure").forEach(lossPlot);
document.querySelectorAll("details").forEach(foldable);
boards.forEach(board);
const restoreView = () => restore(framed ? state : location.hash.slice(1));
restoreView();
// A browser may put its own idea of the controls back after the script has run.
addEventListener("pageshow", restoreView);
addEventListener("hashchange", restoreView);
addEventListener("message", (event) => {
  if (framed && event.source === parent && typeof event.data?.view === "string") restore(event.data.view);
});
