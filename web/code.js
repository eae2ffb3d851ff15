// The selected function's source and instructions, side by side, each opened at its hottest row.
import { changeText } from "./columns.js";
import { byId, costText, element, shareText } from "./display.js";
import { aroundHottest, codeOf, costOfRow, functionsWithCode } from "./excerpts.js";

/** @import { Scene } from "./display.js" */
/** @import { CodeRow, Excerpt } from "./excerpts.js" */
/** @import { Heat } from "./heat.js" */
/** @typedef {{title: string, value: (heat: Heat) => number, text: (cost: number) => string}} CodeColumn */

const FIRST_ROWS = 240;
const NEARBY_ROWS = 3;
const MOST_CALLEES = 4;
const MOST_CHOICES = 40;
const SIDE_NAMES = ["before", "after"];

/** @param {Scene} scene @param {number[]} sides @returns {CodeColumn[]} */
function codeColumns(scene, sides) {
  const { model, state, root } = scene;
  const share = (/** @type {number} */ cost) => shareText(cost, root.size);
  if (!model.sideRuns)
    return [
      { title: "self", value: ({ self }) => self[0], text: share },
      { title: "total", value: ({ total }) => total[0], text: share },
    ];
  /** @type {CodeColumn[]} */
  const columns = sides.map((side) => ({
    title: SIDE_NAMES[side],
    value: ({ total }) => total[side],
    text: (cost) => costText(model.metrics[state.metric], cost),
  }));
  if (sides.length > 1)
    columns.push({
      title: "change",
      value: ({ total }) => total[1] - total[0],
      text: (cost) => changeText(scene, cost),
    });
  return columns;
}

/** @param {CodeRow[]} rows */
function hottestOf(rows) {
  return rows.reduce((best, row) => (costOfRow(row) > costOfRow(best) ? row : best));
}

/** @param {Scene} scene @param {CodeColumn[]} columns @param {Heat | undefined} heat */
function figureCells({ model, state }, columns, heat) {
  return columns.map(({ title, value, text }) => {
    const cost = heat ? value(heat) : 0;
    const cell = element("td", "figure", cost ? text(cost) : "");
    if (!cost) return cell;
    if (title === "change") cell.classList.add(cost > 0 ? "rose" : "fell");
    cell.dataset.value = String(cost);
    cell.title = costText(model.metrics[state.metric], cost);
    return cell;
  });
}

/** What a line's cost went to, as links. @param {Scene} scene @param {CodeColumn[]} columns @param {CodeRow} row */
function calleeRows(scene, columns, { heat, text }) {
  const callees = [...(heat?.callees ?? [])].sort((a, b) => Math.max(...b[1]) - Math.max(...a[1]));
  return callees.slice(0, MOST_CALLEES).map(([func, total]) => {
    const link = element("button", "", `↳ ${scene.model.functions[func].label}`);
    link.onclick = () => scene.change({ func });
    const figures = figureCells(scene, columns, { self: [0], total, callees: new Map() });
    const indent = text.slice(0, text.length - text.trimStart().length);
    return element(
      "tr",
      "callee dim",
      ...figures,
      element("td", ""),
      element("td", "", `${indent}  `, link),
    );
  });
}

/** @param {Scene} scene @param {Excerpt} excerpt @param {CodeRow[]} rows some of the excerpt's */
export function codeTable(scene, excerpt, rows, withCallees = true) {
  const columns = codeColumns(scene, excerpt.sides);
  const hottest = hottestOf(excerpt.rows);
  const body = element("tbody", "");
  for (const row of rows) {
    const note = row.note ? [element("span", "dim module", row.note)] : [];
    const line = element(
      "tr",
      row === hottest ? "hottest" : "",
      ...figureCells(scene, columns, row.heat),
      element("td", "figure dim", row.position),
      element("td", "", row.text, ...note),
    );
    if (row.heat)
      line.style.setProperty("--heat", String(0.06 + (0.36 * costOfRow(row)) / costOfRow(hottest)));
    body.append(line, ...(withCallees ? calleeRows(scene, columns, row) : []));
  }
  const titles = [...columns.map(({ title }) => title), ""].map((title) =>
    element("th", "figure", title),
  );
  return element(
    "table",
    "code",
    element("thead", "", element("tr", "", ...titles, element("th", ""))),
    body,
  );
}

/** @param {Scene} scene @param {Excerpt} excerpt */
export function captionOf({ model }, { title, problem, sides }) {
  const side = title && model.sideRuns && sides.length === 1 ? `${SIDE_NAMES[sides[0]]}:` : "";
  return element("div", "dim caption", [side, title, problem].filter(Boolean).join(" "));
}

/** @param {Scene} scene @param {Excerpt} excerpt @param {number} most rows */
function excerptElement(scene, excerpt, most) {
  const rows = aroundHottest(excerpt.rows, most, NEARBY_ROWS);
  const table = codeTable(scene, excerpt, rows);
  const more = element("button", "more", "These are the hottest parts. Show all");
  more.hidden = rows === excerpt.rows;
  more.onclick = () => {
    more.closest("section")?.focus();
    table.replaceWith(codeTable(scene, excerpt, excerpt.rows));
    more.remove();
  };
  return element("div", "", captionOf(scene, excerpt), table, more);
}

/** @param {Scene} scene @param {string} title @param {Excerpt[]} excerpts */
function pane(scene, title, excerpts) {
  const section = element("section", "", element("h3", "", title));
  section.classList.toggle(
    "bare",
    excerpts.every(({ problem }) => problem),
  );
  section.tabIndex = 0;
  section.ariaLabel = title;
  const append = (/** @type {Excerpt[]} */ waiting, /** @type {number} */ room) => {
    while (waiting.length && room > 0) {
      const [excerpt] = waiting.splice(0, 1);
      section.append(excerptElement(scene, excerpt, FIRST_ROWS));
      room -= excerpt.rows.length;
    }
    const more = element("button", "more", `Show more of the ${waiting.length} other places`);
    more.onclick = () => {
      section.focus();
      more.remove();
      append(waiting, 4 * FIRST_ROWS);
    };
    if (waiting.length) section.append(more);
  };
  append([...excerpts], FIRST_ROWS);
  return section;
}

/** Two versions of a file stand side by side, since their lines do not pair up.
 * @param {Scene} scene @param {ReturnType<typeof codeOf>} code @returns {[string, Excerpt[]][]} */
function panesOf({ model }, { source, instructions }) {
  if (!model.sideRuns)
    return [
      ["Source", source],
      ["Instructions", instructions],
    ];
  /** @type {(excerpts: Excerpt[], side: number) => Excerpt[]} */
  const onlyOf = (excerpts, side) => excerpts.filter(({ sides }) => String(sides) === String(side));
  const shared = source.filter(({ sides }) => sides.length > 1);
  /** @type {[string, Excerpt[]][]} */
  const apart = ["Before", "After"].map((title, side) => [
    title,
    [...onlyOf(source, side), ...onlyOf(instructions, side)],
  ]);
  return [["Source, the same before and after", shared], ...apart];
}

/** @param {Scene} scene @param {ReturnType<typeof codeOf>} code */
function legendOf({ model, state, root }, { source, instructions, unlisted }) {
  const metric = model.metrics[state.metric];
  if (!source.length && !instructions.length)
    return unlisted
      ? "This page has no source or instructions for it. `sonde annotate` may have."
      : "It has no cost in this selection.";
  const rest =
    unlisted && instructions.length
      ? " Some of its instructions are not in this page: see `sonde annotate --asm`."
      : "";
  if (model.sideRuns) return `Figures are ${metric.name}, with what each line called.${rest}`;
  return `Shares are of ${costText(metric, root.size)} of ${metric.name}; total includes what a line called.${rest}`;
}

/** A menu of the costliest functions that there is code for. @param {Scene} scene */
function chooser({ model, forest, root, change }) {
  const choices = functionsWithCode(forest).slice(0, MOST_CHOICES);
  const options = choices.map((func) => {
    const share = shareText(forest.sizeAt(forest.functionSums().self, func), root.size);
    return element("option", "", `${share} ${model.functions[func].label.slice(0, 80)}`);
  });
  const menu = element("select", "", element("option", "", "Other functions"), ...options);
  menu.ariaLabel = "Another function";
  menu.hidden = !choices.length;
  menu.onchange = () => change({ func: choices[menu.selectedIndex - 1] });
  return menu;
}

/** @param {HTMLElement} section */
function revealHottest(section) {
  const top = section.querySelector(".hottest")?.getBoundingClientRect().top ?? 0;
  section.scrollTop += top - section.getBoundingClientRect().top - section.clientHeight / 2;
}

/** The panes stay as they are scrolled until their figures change. @type {unknown} */
let shownCode;

/** @param {Scene} scene */
export function showCode(scene) {
  const { model, state } = scene;
  const holder = byId("code");
  const code = codeOf(model, state);
  // The arrow keys scroll a pane, so the focus goes on to the first.
  const focusPane = () => holder.querySelector("section")?.focus({ preventScroll: true });
  Object.assign(holder, { tabIndex: -1, onfocus: focusPane });
  if (code !== shownCode) {
    const panes = panesOf(scene, code).flatMap(([title, excerpts]) =>
      excerpts.length ? [pane(scene, title, excerpts)] : [],
    );
    holder.replaceChildren(
      element(
        "div",
        "title",
        element("h2", "", state.func ? model.functions[state.func].name : ""),
        chooser(scene),
      ),
      element("div", "dim", legendOf(scene, code)),
      element("div", "panes", ...panes),
    );
    panes.forEach(revealHottest);
  }
  if (document.activeElement === holder) focusPane();
  shownCode = code;
}
