// What can be done with a function: from the buttons, a key, or the menu of a right click.
import { byId, element } from "./display.js";
import { patternFor } from "./patterns.js";
import { placeBeside } from "./pointer.js";

/** @import { Scene } from "./display.js" */
/** @typedef {{key: string, name: string, meaning: string, role?: "focus" | "ignore" | "hide" | "collapse" | "keep"}} Action */

/** Those with a role are the filters of that name. @type {Action[]} */
export const ACTIONS = [
  { key: "f", name: "Focus", role: "focus", meaning: "Keep only the stacks that have it" },
  { key: "i", name: "Ignore", role: "ignore", meaning: "Drop the stacks that have it" },
  { key: "x", name: "Hide", role: "hide", meaning: "Charge its own cost to its caller" },
  { key: "c", name: "Collapse", role: "collapse", meaning: "Charge its callees to it" },
  { key: "k", name: "Keep", role: "keep", meaning: "Charge all other frames to these" },
  { key: "g", name: "Callers", meaning: "Draw its callers and callees" },
];

/** Keeping one function alone would show little. @param {number} func 0 for what is searched for */
function actionsFor(func) {
  return ACTIONS.filter(({ role }) => (func ? role !== "keep" : role));
}

/** A filter applies to the function, or with none to what is searched for.
 * @param {Scene} scene @param {Action} action @param {number} selected */
export function act({ model, state, change }, { role }, selected) {
  const func = role === "keep" ? 0 : selected;
  if (!role) return func && change({ view: "graph", func, centre: func, zoom: [] });
  const pattern = func ? patternFor(model, func) : state.search;
  if (!pattern || state[role].includes(pattern)) return;
  const removes = role === "ignore" || role === "hide";
  const at = state.zoom.indexOf(func);
  // The zoom stays on what is left of its path.
  const zoom = {
    focus: state.zoom,
    keep: [],
    ignore: at < 0 ? state.zoom : state.zoom.slice(0, at),
    hide: state.zoom.filter((other) => other !== func),
    collapse: at < 0 ? state.zoom : state.zoom.slice(0, at + 1),
  }[role];
  change({
    [role]: [...state[role], pattern],
    zoom,
    func: removes ? 0 : func,
    search: func ? state.search : "",
  });
}

/** @param {Scene} scene @param {number} func 0 for what is searched for */
export function actionButtons(scene, func) {
  return actionsFor(func).map((action) => {
    const button = element("button", "", action.name);
    button.title = `${action.meaning} (${action.key})`;
    button.onclick = () => act(scene, action, func);
    return button;
  });
}

/** @param {Scene} scene @param {number} func @param {MouseEvent} event */
export function showMenu(scene, func, event) {
  const menu = byId("menu");
  const items = actionsFor(func).map((action) => {
    const item = element("button", "", element("b", "", action.name), action.meaning);
    item.append(element("kbd", "", action.key));
    item.onclick = () => act(scene, action, func);
    return item;
  });
  event.preventDefault();
  menu.replaceChildren(element("div", "label", scene.model.functions[func].label), ...items);
  menu.hidden = false;
  menu.onkeydown = (press) => {
    const action = ACTIONS.find(({ key }) => key === press.key);
    if (!action || press.ctrlKey || press.metaKey) return;
    press.stopPropagation();
    act(scene, action, func);
  };
  byId("tip").hidden = true;
  placeBeside(menu, event.clientX + 2, event.clientY + 2);
  menu.focus();
}

addEventListener("pointerdown", ({ target }) => {
  if (!byId("menu").contains(/** @type {Node} */ (target))) byId("menu").hidden = true;
});
