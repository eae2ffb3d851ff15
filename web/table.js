// The top-down, bottom-up and flat tables.
import { showMenu } from "./actions.js";
import { ANY_COST, followPath, hotPath } from "./branches.js";
import { columnsOf } from "./columns.js";
import { byId, colourOf, colourOfChange, element, labelOf, shareText, withBar } from "./display.js";
import { onSecondClick } from "./pointer.js";

/** @import { Branch } from "./branches.js" */
/** @import { Column } from "./columns.js" */
/** @import { Scene } from "./display.js" */
/** @typedef {{branch: Branch, parent: Row | null, key: string, indent: number, opens: boolean}} Row */
/** @typedef {"falling" | "rising" | "by size"} Order */

const PAGE_ROWS = 100;
const ROWS_A_LEAP = 20;
const NAME_COLUMN = "function";
const ORDER_SIGNS = { falling: " ▾", rising: " ▴", "by size": " ⇅" };

/** Rows are known by their view and their path of functions. */
const open = new Set();
let cursor = "";
let limit = PAGE_ROWS;
/** @type {{column: string, order: Order} | null} */
let chosenSort = null;
let lastStart = "";

/** @param {Column | undefined} column */
function keyOf(column) {
  return column ? `${column.title} ${column.whole === undefined ? column.note : ""}` : NAME_COLUMN;
}

/** The orders that a heading's clicks go through. @param {Column | undefined} column @returns {Order[]} */
function ordersOf(column) {
  if (!column) return ["rising", "falling"];
  return column.isChange ? ["by size", "falling", "rising"] : ["falling", "rising"];
}

/** With no column, it is by name. @param {Column[]} columns */
function sortOf(columns) {
  const column = columns.find((each) => keyOf(each) === chosenSort?.column);
  if (chosenSort && (column || chosenSort.column === NAME_COLUMN))
    return { column, order: chosenSort.order };
  return { column: columns[0], order: ordersOf(columns[0])[0] };
}

/** @param {Scene} scene @param {Branch[]} branches @param {ReturnType<typeof sortOf>} sort */
function sorted({ model }, branches, { column, order }) {
  const sign = order === "rising" ? 1 : -1;
  if (!column) {
    const label = (/** @type {Branch} */ { func }) => model.functions[func].label.toLowerCase();
    return branches
      .map((branch) => ({ branch, name: label(branch) }))
      .sort((a, b) => sign * (+(a.name > b.name) - +(a.name < b.name)))
      .map(({ branch }) => branch);
  }
  const ranked = branches.map((branch) => {
    const value = order === "by size" ? Math.abs(column.value(branch)) : column.value(branch);
    const tie = model.sideRuns ? -Math.abs(branch.total[1] - branch.total[0]) : 0;
    return { branch, tie, rank: Number.isNaN(value) ? Number.MAX_VALUE : sign * value };
  });
  return ranked.sort((a, b) => a.rank - b.rank || a.tie - b.tie).map(({ branch }) => branch);
}

/** @param {Row} row */
function pathOf(row) {
  return row.key.split(".").slice(1).map(Number);
}

/** Gives the key of the path's last row. @param {string} view @param {number[]} path */
function openRows(view, path) {
  return path.reduce((key, func) => (open.add(key), `${key}.${func}`), view);
}

/** The row that the table is zoomed to, or one for the root. @param {Scene} scene @returns {Row} */
function startingRow({ state, root }) {
  const path = followPath(root, state.view === "flat" ? [] : state.zoom);
  const key = [state.view, ...path.slice(1).map(({ func }) => func)].join(".");
  // A tree of callees begins with its costliest path open, rather than as one row.
  if (state.view === "top-down" && !open.has(state.view) && path.length === 1)
    openRows(key, hotPath(root));
  if (key !== lastStart) open.add(key);
  lastStart = key;
  return {
    branch: path[path.length - 1],
    parent: null,
    key,
    indent: path.length > 1 ? 0 : -1,
    opens: true,
  };
}

/** Only a fork indents, so that a long chain of calls stays in sight. @param {Scene} scene @param {ReturnType<typeof sortOf>} sort */
function visibleRows(scene, sort) {
  const { state, matches } = scene;
  /** @type {Row[]} */
  const rows = [];
  const pending = [startingRow(scene)];
  for (let row; rows.length <= limit && (row = pending.pop()); ) {
    const isRoot = !row.branch.func;
    const children = row.branch
      .children(ANY_COST)
      .filter((child) => state.view !== "flat" || !matches || matches[child.func]);
    row.opens = children.length > 0;
    if (!isRoot) rows.push(row);
    if (!isRoot && !open.has(row.key)) continue;
    const indent = row.indent + (children.length > 1 || isRoot ? 1 : 0.25);
    for (const branch of sorted(scene, children, sort)
      .slice(0, limit + 1)
      .reverse())
      pending.push({
        branch,
        parent: isRoot ? null : row,
        key: `${row.key}.${branch.func}`,
        indent,
        opens: true,
      });
  }
  return rows;
}

/** @param {Column} column @param {Branch} branch */
function figureCell({ value, text, whole, isChange }, branch) {
  const figure = value(branch);
  const cell = element("td", "figure", text(figure));
  cell.dataset.value = String(figure);
  if (isChange && figure) cell.classList.add(figure > 0 ? "rose" : "fell");
  if (whole && figure)
    withBar(cell, figure / whole).append(element("span", "share", shareText(figure, whole)));
  return cell;
}

/** @param {Scene} scene @param {Row} row */
function nameCell(scene, { branch, key, indent, opens }) {
  const { functions, sources, sideRuns } = scene.model;
  const func = functions[branch.func];
  const file = sources[func.file].path.replace(/.*\//, "");
  const swatch = element("span", "swatch");
  swatch.style.background = sideRuns
    ? colourOfChange(branch.total)
    : colourOf(func, branch.inlined);
  const content = element(
    "div",
    "",
    element("span", "twisty", !opens ? "" : open.has(key) ? "▾" : "▸"),
    swatch,
    element(branch.inlined ? "i" : "span", "", labelOf(scene, branch)),
    element(
      "span",
      "dim module",
      [branch.recursive && "calls itself", file, func.module].filter(Boolean).join(" · "),
    ),
  );
  content.style.paddingLeft = `${indent}em`;
  const cell = element("td", "name", content);
  cell.title = func.name;
  return cell;
}

/** @template Cell @param {Column[]} columns @param {(column: Column) => Cell} make @param {Cell} name */
function aroundName(columns, make, name) {
  const cells = (/** @type {boolean} */ follows) =>
    columns.filter(({ followsName }) => !!followsName === follows).map(make);
  return [...cells(false), name, ...cells(true)];
}

/** @param {Scene} scene @param {Column | undefined} column @param {ReturnType<typeof sortOf>} sort */
function heading(scene, column, sort) {
  const isSorted = column === sort.column;
  const orders = ordersOf(column);
  const button = element(
    "button",
    "",
    (column?.title ?? NAME_COLUMN) + (isSorted ? ORDER_SIGNS[sort.order] : ""),
    element("small", "dim", column?.note || " "),
  );
  button.dataset.column = keyOf(column);
  button.title = column?.isChange
    ? "Sort by the size of the change, with rises first, or with falls first"
    : "Sort";
  button.onclick = () => {
    const next = isSorted ? orders.indexOf(sort.order) + 1 : 0;
    chosenSort = { column: keyOf(column), order: orders[next % orders.length] };
    showTable(scene);
    byId("table").scrollTop = 0;
    for (const other of byId("table").querySelectorAll("button"))
      if (other.dataset.column === keyOf(column)) other.focus();
  };
  return element("th", column ? "figure" : "name", button);
}

/** @param {Scene} scene @param {Row} row @param {boolean} isOpen */
function choose(scene, { key, branch }, isOpen = open.has(key)) {
  cursor = key;
  open[isOpen ? "add" : "delete"](key);
  byId("table").focus({ preventScroll: true });
  scene.change({ func: branch.func }, true);
}

/** A flat table has no paths, so it leads to the function's callers and callees. @param {Scene} scene @param {Row} row */
function zoomTo(scene, row) {
  const { func } = row.branch;
  cursor = row.key;
  open.add(row.key);
  scene.change(
    scene.state.view === "flat"
      ? { view: "graph", func, centre: func }
      : { zoom: pathOf(row), func },
  );
}

/** @param {Scene} scene @param {Row[]} rows @param {KeyboardEvent} event */
function handleKey(scene, rows, event) {
  if (!rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.target !== event.currentTarget && ["Enter", " "].includes(event.key)) return;
  const at = rows.findIndex(({ key }) => key === cursor);
  const row = rows[Math.max(at, 0)];
  const moveTo = (/** @type {number} */ index) => () => {
    if (index >= limit && rows.length > limit) limit += PAGE_ROWS;
    choose(scene, rows[Math.min(Math.max(index, 0), rows.length - 1)]);
  };
  const isOpen = row.opens && open.has(row.key);
  const action = {
    ArrowUp: moveTo(at - 1),
    ArrowDown: moveTo(at + 1),
    PageUp: moveTo(at - ROWS_A_LEAP),
    PageDown: moveTo(at + ROWS_A_LEAP),
    Home: moveTo(0),
    End: moveTo(rows.length - 1),
    ArrowRight: isOpen ? moveTo(at + 1) : () => choose(scene, row, true),
    ArrowLeft: () => (isOpen ? choose(scene, row, false) : choose(scene, row.parent ?? row)),
    Enter: () => zoomTo(scene, row),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

/** What a zoomed table stands under, as buttons that lead back. @param {Scene} scene */
function wayBack(scene) {
  const { state, root } = scene;
  const path = followPath(root, state.view === "flat" ? [] : state.zoom);
  const buttons = path.slice(0, -1).map((branch, depth) => {
    const button = element("button", "", labelOf(scene, branch));
    button.onclick = () => {
      byId("table").focus();
      scene.change({ zoom: state.zoom.slice(0, depth) });
    };
    return button;
  });
  const few = buttons.length > 5 ? [buttons[0], "…", ...buttons.slice(-3)] : buttons;
  return few.length ? [element("div", "way-back", ...few)] : [];
}

/** Opens the rows along a path of functions. @param {string} view @param {number[]} path */
export function openPath(view, path) {
  cursor = openRows(view, path);
  limit = Math.max(limit, path.length + PAGE_ROWS);
}

/** @param {Scene} scene */
export function showTable(scene) {
  const { state, matches } = scene;
  const columns = columnsOf(scene);
  const sort = sortOf(columns);
  if (state.view === "flat" && state.func) cursor = `flat.${state.func}`;
  const rows = visibleRows(scene, sort);
  const lines = rows.slice(0, limit).map((row) => {
    const look = row.key === cursor ? "current" : matches?.[row.branch.func] ? "matched" : "";
    const cells = aroundName(
      columns,
      (column) => figureCell(column, row.branch),
      nameCell(scene, row),
    );
    const line = element("tr", look, ...cells);
    line.onclick = () => {
      onSecondClick(() => zoomTo(scene, row));
      choose(scene, row, !open.has(row.key));
    };
    line.oncontextmenu = (event) => showMenu(scene, row.branch.func, event);
    return line;
  });
  const holder = byId("table");
  const more = element("button", "more", "Show more rows");
  more.hidden = rows.length <= limit;
  more.onclick = () => {
    limit *= 4;
    holder.focus({ preventScroll: true });
    showTable(scene);
  };
  const headings = aroundName(
    columns,
    (column) => heading(scene, column, sort),
    heading(scene, undefined, sort),
  );
  const head = element("thead", "", element("tr", "", ...headings));
  holder.replaceChildren(
    ...wayBack(scene),
    element("table", "", head, element("tbody", "", ...lines)),
    more,
  );
  if (cursor !== holder.dataset.cursor)
    holder.querySelector(".current td")?.scrollIntoView({ block: "nearest" });
  holder.dataset.cursor = cursor;
  holder.onkeydown = (event) => handleKey(scene, rows, event);
}
