// Rows of boxes, as in a flame graph: their painting, the cursor, and what clicks and keys do there.
// Only the rows in sight are painted, so a stack may be of any depth.
import { showMenu } from "./actions.js";
import { byId, fitName, prepareCanvas, themeColour } from "./display.js";
import { offerTips, onSecondClick, placeIn, revealRow } from "./pointer.js";

/** @import { Scene } from "./display.js" */
/**
 * @typedef {object} Box
 * @property {number} func 0 for one that stands for many
 * @property {boolean} inlined
 * @property {number} row
 * @property {number} left
 * @property {number} width
 */
/**
 * @template {Box} Shape
 * @typedef {object} Picture
 * @property {string} key when it changes, the cursor starts anew
 * @property {Shape[][]} rows each from left to right
 * @property {number} mainRow the one to show first
 * @property {number} roomAbove the part of the height that goes to the rows before the main one
 * @property {(box: Shape) => boolean} isBehind whether it has been zoomed past
 * @property {(box: Shape) => string} colourOf
 * @property {(box: Shape) => string} labelOf
 * @property {(box: Shape) => string[]} describe
 * @property {(box: Shape) => void} open
 */

const ROW_HEIGHT = 19;
const NARROWEST_LABEL = 28;

/** The cursor is a point, `at` a part of the width, so it keeps its box when the width changes. */
const cursor = { key: "", row: 0, at: 0.5 };

/** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} top @param {number} slant */
function hatch(pen, box, top, slant) {
  pen.save();
  pen.beginPath();
  pen.rect(box.left, top, box.width - 1, ROW_HEIGHT - 1);
  pen.clip();
  pen.beginPath();
  for (let x = box.left - slant; x < box.left + box.width; x += slant ? 7 : 3) {
    pen.moveTo(x, top + ROW_HEIGHT);
    pen.lineTo(x + slant, top);
  }
  pen.globalAlpha *= slant ? 0.2 : 0.1;
  pen.lineWidth = 1;
  pen.stroke();
  pen.restore();
}

/** @template {Box} Shape @param {Scene} scene @param {Picture<Shape>} picture @param {Shape | undefined} current */
function paintBoxes({ model, state, matches }, picture, current) {
  const { scrollTop, clientHeight } = byId("flame-scroll");
  const { pen } = prepareCanvas("flame", clientHeight);
  const [ink, match] = [themeColour("ink"), themeColour("match")];
  const first = Math.floor(scrollTop / ROW_HEIGHT);
  const boxes = picture.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).flat();
  const topOf = (/** @type {Box} */ box) => box.row * ROW_HEIGHT - scrollTop;
  pen.strokeStyle = ink;
  for (const box of boxes) {
    const { func, left, width } = box;
    const [{ kind }, top] = [model.functions[func], topOf(box)];
    pen.globalAlpha = (matches ? !matches[func] : picture.isBehind(box)) ? 0.5 : 1;
    pen.fillStyle = matches?.[func] ? match : picture.colourOf(box);
    if (width <= 3) {
      pen.fillRect(left, top, Math.max(width - 0.3, 1), ROW_HEIGHT - 1);
      continue;
    }
    pen.beginPath();
    pen.roundRect(left, top, width - 1, ROW_HEIGHT - 1, kind === "loop" ? 9 : 2);
    pen.fill();
    if (func ? kind === "uncertain" : box.row) hatch(pen, box, top, func ? ROW_HEIGHT : 0);
    if (width < NARROWEST_LABEL) continue;
    pen.fillStyle = ink;
    pen.font = `${box.inlined ? "italic " : ""}12px system-ui, sans-serif`;
    pen.fillText(fitName(pen, picture.labelOf(box), width - 8), left + 4, top + ROW_HEIGHT / 2);
  }
  pen.globalAlpha = 1;
  for (const box of boxes) {
    pen.lineWidth = box === current ? 2 : 1;
    if (box === current || (box.func && box.func === state.func && box.width > 3))
      pen.strokeRect(box.left + 0.5, topOf(box) + 0.5, Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
  }
}

/** @template {Box} Shape @param {Shape[]} boxes @returns {Shape | undefined} */
function widest(boxes) {
  return boxes.reduce((most, box) => (box.width > most.width ? box : most), boxes[0]);
}

/** @template {Box} Shape @param {Shape[] | undefined} row @param {number} x */
function boxAt(row, x) {
  return row?.find((box) => x >= box.left && x < box.left + box.width);
}

/** @template {Box} Shape @param {Shape[][]} rows @param {Shape} box @param {string} key */
function boxBeside(rows, box, key) {
  const row = rows[box.row];
  const overlaps = (/** @type {Box} */ other) =>
    other.left < box.left + box.width - 0.5 && box.left < other.left + other.width - 0.5;
  return {
    ArrowUp: widest(rows[box.row - 1]?.filter(overlaps) ?? []),
    ArrowDown: widest(rows[box.row + 1]?.filter(overlaps) ?? []),
    ArrowLeft: row[row.indexOf(box) - 1],
    ArrowRight: row[row.indexOf(box) + 1],
  }[key];
}

/** @param {Box} box */
function moveCursor(box) {
  cursor.row = box.row;
  cursor.at = (box.left + box.width / 2) / byId("flame").clientWidth;
}

/**
 * Finds the cursor's box. In a new picture, or when a function was selected elsewhere, that is the
 * selected function's widest box, and it is brought into sight.
 * @template {Box} Shape @param {Scene} scene @param {Picture<Shape>} picture
 */
function placeCursor({ state }, { key, rows, mainRow, roomAbove, isBehind }) {
  const scroll = byId("flame-scroll");
  const isNew = key !== cursor.key;
  const held = isNew ? undefined : boxAt(rows[cursor.row], cursor.at * byId("flame").clientWidth);
  if (held && held.func === state.func) return held;
  const ofFunction = rows.flat().filter((box) => state.func && box.func === state.func);
  const inMainRow = ofFunction.filter((box) => box.row === mainRow);
  const box = widest(inMainRow) ?? widest(ofFunction.filter((other) => !isBehind(other)));
  if (isNew) {
    const rowsAbove = Math.round((roomAbove * scroll.clientHeight) / ROW_HEIGHT);
    scroll.scrollTop = (mainRow - rowsAbove) * ROW_HEIGHT;
    Object.assign(cursor, { key, row: -1 });
  }
  if (!box) return undefined;
  moveCursor(box);
  revealRow(scroll, box.row, ROW_HEIGHT);
  return box;
}

/** @template {Box} Shape @param {Scene} scene @param {Picture<Shape>} picture */
export function showBoxes(scene, picture) {
  const [scroll, { rows }] = [byId("flame-scroll"), picture];
  const hiddenHeight = Math.max(rows.length * ROW_HEIGHT - scroll.clientHeight, 0);
  byId("flame").style.height = `${scroll.clientHeight}px`;
  byId("flame-depth").style.height = `${Math.ceil(hiddenHeight / ROW_HEIGHT) * ROW_HEIGHT}px`;
  const current = placeCursor(scene, picture);
  const hit = (/** @type {MouseEvent} */ event) => {
    const { x, y } = placeIn(scroll, event);
    return boxAt(rows[Math.floor(y / ROW_HEIGHT)], x);
  };
  const select = (/** @type {Shape} */ box) => {
    moveCursor(box);
    scene.change({ func: box.func }, true);
  };
  paintBoxes(scene, picture, current);
  scroll.onscroll = () => paintBoxes(scene, picture, current);
  scroll.onpointerdown = scroll.onwheel = null;
  offerTips(scroll, (event) => {
    const box = hit(event);
    return box && picture.describe(box);
  });
  scroll.onclick = (event) => {
    const box = hit(event);
    if (!box) return;
    const opens = picture.isBehind(box);
    onSecondClick(() => opens || picture.open(box));
    (opens ? picture.open : select)(box);
  };
  scroll.oncontextmenu = (event) => {
    const box = hit(event);
    if (box?.func) showMenu(scene, box.func, event);
  };
  scroll.onkeydown = (event) => {
    if (event.altKey || !/^Arrow|^Enter$/.test(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") return current && picture.open(current);
    const box = current ? boxBeside(rows, current, event.key) : widest(rows[picture.mainRow] ?? []);
    if (!box) return;
    revealRow(scroll, box.row, ROW_HEIGHT);
    select(box);
  };
}
