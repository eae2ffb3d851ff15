// The top-down, bottom-up and flat tables.
import { derivedValue } from "./costs.js";
import { byId, colourOf, costText, element, labelOf, shareText, withBar } from "./display.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */
/** @typedef {{title: string, value: (branch: Branch) => number, text: (value: number) => string, whole?: number}} Column */
/** @typedef {{branch: Branch, key: string, depth: number, indent: number, opens: boolean}} Row */

const PAGE_ROWS = 100;
const tableState = { open: new Set(), sort: "", direction: 1, limit: PAGE_ROWS, cursor: "" };

/** @param {Scene} scene @returns {Column[]} */
function columnsOf({ model, state, root }) {
  /** @type {("self" | "total")[]} */
  const parts =
    state.view === "flat"
      ? ["self", "total"]
      : state.view === "top-down"
        ? ["total", "self"]
        : ["total"];
  const text = (/** @type {number} */ cost) => costText(model.metrics[state.metric], cost);
  if (model.sideRuns) {
    const part = parts[0];
    return [
      {
        title: `change in ${part}`,
        value: (row) => row[part][1] - row[part][0],
        text: (cost) => (cost > 0 ? "+" : "") + text(cost),
      },
      { title: "before", value: (row) => row[part][0], text },
      { title: "after", value: (row) => row[part][1], text },
    ];
  }
  const metrics = [...model.metrics.keys()].sort(
    (a, b) => +(b === state.metric) - +(a === state.metric),
  );
  const measured = metrics.flatMap((id) =>
    parts.map((part) => ({
      title: `${parts.length > 1 ? part : ""} ${model.metrics[id].name}`.trim(),
      value: (/** @type {Branch} */ row) => row[part][id],
      text: (/** @type {number} */ cost) => costText(model.metrics[id], cost),
      whole: root.total[id],
    })),
  );
  const computed = model.derived.map(({ name, steps }) => ({
    title: name,
    value: (/** @type {Branch} */ row) => derivedValue(steps, row[parts[0]]),
    text: (/** @type {number} */ value) => value.toPrecision(3),
  }));
  return [...measured, ...computed];
}

/** Only a fork indents, so that a long chain of calls stays in sight. @param {Scene} scene @param {Column | undefined} sort */
function visibleRows({ model, state, root, matches }, sort) {
  const name = (/** @type {Branch} */ branch) => model.functions[branch.func].label;
  /** @type {(a: Branch, b: Branch) => number} */
  const order = sort
    ? (a, b) => Math.abs(sort.value(b)) - Math.abs(sort.value(a))
    : (a, b) => (name(a) > name(b) ? 1 : -1);
  /** @type {Row[]} */
  const rows = [];
  const pending = [{ branch: root, key: state.view, depth: 0, indent: -1, opens: true }];
  for (let row; rows.length <= tableState.limit && (row = pending.pop()); ) {
    const { key, depth, indent } = row;
    const children = row.branch
      .children(0)
      .filter((child) => state.view !== "flat" || !matches || matches[child.func]);
    if (depth) rows.push({ ...row, opens: children.length > 0 });
    if (depth && !tableState.open.has(key)) continue;
    for (const branch of children.sort((a, b) => tableState.direction * order(b, a))) {
      pending.push({
        branch,
        key: `${key}.${branch.func}`,
        depth: depth + 1,
        indent: indent + (children.length > 1 || !depth ? 1 : 0.25),
        opens: true,
      });
    }
  }
  return rows;
}

/** @param {Scene} scene @param {Column[]} columns @param {Row} row */
function rowElement(scene, columns, { branch, key, indent, opens }) {
  const func = scene.model.functions[branch.func];
  const cells = columns.map(({ value, text, whole }) => {
    const cost = value(branch);
    const cell = element("td", "figure", cost ? text(cost) : "");
    cell.dataset.value = String(cost);
    if (whole && cost)
      withBar(cell, cost / whole).append(element("span", "share", shareText(cost, whole)));
    return cell;
  });
  const swatch = element("span", "swatch");
  swatch.style.background = colourOf(func, branch.inlined);
  const twisty = element("span", "twisty", !opens ? "" : tableState.open.has(key) ? "▾" : "▸");
  const name = element(
    "td",
    "name",
    twisty,
    swatch,
    element(branch.inlined ? "i" : "span", "", labelOf(scene, branch)),
    element("span", "dim module", func.module),
  );
  name.style.paddingLeft = `${indent}em`;
  name.title = func.name;
  return element(
    "tr",
    key === tableState.cursor ? "current" : scene.matches?.[branch.func] ? "matched" : "",
    ...cells,
    name,
  );
}

/** Opens the rows along a path of functions. @param {string} view @param {number[]} path */
export function openPath(view, path) {
  tableState.cursor = path.reduce(
    (key, func) => (tableState.open.add(key), `${key}.${func}`),
    view,
  );
  tableState.limit = Math.max(tableState.limit, path.length + PAGE_ROWS);
}

/** @param {Scene} scene */
export function showTable(scene) {
  const columns = columnsOf(scene);
  const sort =
    tableState.sort === "function"
      ? undefined
      : (columns.find(({ title }) => title === tableState.sort) ?? columns[0]);
  const rows = visibleRows(scene, sort);
  const choose = (/** @type {Row} */ { key, branch }, /** @type {boolean} */ isOpen) => {
    tableState.cursor = key;
    tableState.open[isOpen ? "add" : "delete"](key);
    scene.change({ func: branch.func }, true);
  };
  const headings = [...columns.map(({ title }) => title), "function"].map((title) => {
    const isSorted = title === (sort?.title ?? "function");
    const button = element(
      "button",
      "",
      title,
      !isSorted ? "" : tableState.direction > 0 ? " ▾" : " ▴",
    );
    button.onclick = () => {
      Object.assign(tableState, { sort: title, direction: isSorted ? -tableState.direction : 1 });
      showTable(scene);
    };
    return element("th", title === "function" ? "name" : "figure", button);
  });
  const lines = rows.slice(0, tableState.limit).map((row) => {
    const line = rowElement(scene, columns, row);
    line.onclick = () => choose(row, !tableState.open.has(row.key));
    return line;
  });
  const more = element("button", "more", "Show more rows");
  more.hidden = rows.length <= tableState.limit;
  more.onclick = () => {
    tableState.limit *= 4;
    showTable(scene);
  };
  const holder = byId("table");
  holder.replaceChildren(
    element(
      "table",
      "",
      element("thead", "", element("tr", "", ...headings)),
      element("tbody", "", ...lines),
    ),
    more,
  );
  holder.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  holder.onkeydown = (event) => {
    const move = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: 0, ArrowRight: 0 }[event.key];
    const row =
      move === undefined
        ? undefined
        : rows[rows.findIndex(({ key }) => key === tableState.cursor) + move];
    if (!row) return;
    event.preventDefault();
    choose(row, move ? tableState.open.has(row.key) : event.key === "ArrowRight");
  };
}
