// What the mouse does on every picture: tips, double-clicks and drags.
import { byId, element } from "./display.js";

const LEAST_DRAG = 4;
const DOUBLE_CLICK_MS = 500;

/** The first line is the tip's title. @param {string[] | undefined} lines @param {MouseEvent} [event] */
export function showTip(lines, event) {
  const tip = byId("tip");
  tip.hidden = !lines || !event;
  if (!lines || !event) return;
  const [title, ...rest] = lines.filter(Boolean);
  tip.replaceChildren(element("b", "", title), ...rest.map((line) => element("div", "", line)));
  placeBeside(tip, event.clientX + 14, event.clientY + 16);
}

/** Keeps a floating element inside the window. @param {HTMLElement} floating @param {number} x @param {number} y */
export function placeBeside(floating, x, y) {
  floating.style.left = "0";
  const top = y + floating.offsetHeight < innerHeight ? y : y - floating.offsetHeight - 24;
  floating.style.left = `${Math.max(Math.min(x, innerWidth - floating.offsetWidth - 8), 0)}px`;
  floating.style.top = `${Math.max(top, 0)}px`;
}

/** @param {HTMLElement} target @param {(event: MouseEvent) => string[] | undefined} describe */
export function offerTips(target, describe) {
  target.onmousemove = (event) => showTip(event.buttons ? undefined : describe(event), event);
  target.onmouseleave = () => showTip(undefined);
}

/** The pointer's place in an element's scrolled content. @param {HTMLElement} target @param {MouseEvent} event */
export function placeIn(target, event) {
  const { left, top } = target.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top + target.scrollTop };
}

/** @type {(() => void) | null} */
let secondClick = null;
let hasDragged = false;
let hadDetails = false;

/**
 * A first click may open the details and so move everything. The second then acts on what the
 * first one hit, whatever lies under the pointer by then.
 * @param {() => void} action
 */
export function onSecondClick(action) {
  secondClick = action;
}

const isSecondClick = (/** @type {MouseEvent} */ event) => secondClick && event.detail === 2;

addEventListener("pointerdown", () => (hasDragged = false), true);
addEventListener("mousedown", (event) => isSecondClick(event) && event.preventDefault(), true);
addEventListener(
  "click",
  (event) => {
    const action = isSecondClick(event) && secondClick;
    if (action || hasDragged) event.stopPropagation();
    [secondClick, hasDragged] = [null, false];
    hadDetails = !byId("details").hidden;
    byId("shield").hidden = true;
    if (action) action();
  },
  true,
);

// Opening the details moves scrollbars, and one that came under the pointer would take the second click.
addEventListener("click", ({ clientX, clientY }) => {
  const shield = byId("shield");
  if (!secondClick || hadDetails || byId("details").hidden) return;
  shield.hidden = false;
  shield.style.inset = `${clientY}px auto auto ${clientX}px`;
  setTimeout(() => (shield.hidden = true), DOUBLE_CLICK_MS);
});

/**
 * Shades what is dragged across, and gives its two edges in the element.
 * @param {HTMLElement} target @param {number[]} area the left and right of where a drag may begin
 * @param {(from: number, to: number) => void} choose
 */
export function offerDrag(target, [least, most], choose) {
  target.onpointerdown = (press) => {
    const { left, top, height } = target.getBoundingClientRect();
    if (press.button || press.clientX < left + least || press.clientX > left + most) return;
    const [band, drag] = [byId("drag"), new AbortController()];
    const edges = (/** @type {MouseEvent} */ event) =>
      [press.clientX, event.clientX].sort((a, b) => a - b);
    const move = (/** @type {MouseEvent} */ event) => {
      const [from, to] = edges(event);
      band.hidden = to - from < LEAST_DRAG;
      band.style.inset = `${top}px auto auto ${from}px`;
      Object.assign(band.style, { width: `${to - from}px`, height: `${height}px` });
    };
    const end = (/** @type {MouseEvent} */ event) => {
      const [from, to] = edges(event);
      drag.abort();
      band.hidden = true;
      hasDragged = event.type === "pointerup" && to - from >= LEAST_DRAG;
      if (hasDragged) choose(from - left, to - left);
    };
    addEventListener("pointermove", move, drag);
    addEventListener("pointerup", end, drag);
    addEventListener("pointercancel", end, drag);
  };
}

/** Scrolls as little as shows a row. @param {HTMLElement} scroller @param {number} row @param {number} rowHeight */
export function revealRow(scroller, row, rowHeight) {
  const top = row * rowHeight;
  scroller.scrollTop = Math.min(
    Math.max(scroller.scrollTop, top + rowHeight - scroller.clientHeight),
    top,
  );
}
