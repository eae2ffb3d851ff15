// The flame graph. Only the rows in sight are painted, so a stack may be of any depth.
import { followPath } from "./branches.js";
import {
  byId,
  colourOf,
  colourOfChange,
  describeCost,
  element,
  labelOf,
  prepareCanvas,
  themeColour,
} from "./display.js";

/** @import { Branch } from "./branches.js" */
/** @import { Scene } from "./display.js" */
/** @typedef {{branch: Branch, parent: Box | null, left: number, width: number, depth: number}} Box */

const ROW_HEIGHT = 19;
const THINNEST_BOX = 1;

/** @param {Scene} scene @param {number} width @returns {Box[][]} by depth */
function layOut(scene, width) {
  /** @type {Box[][]} */
  const rows = [];
  for (const [depth, branch] of followPath(scene.root, scene.state.zoom).entries()) {
    rows.push([{ branch, parent: rows[depth - 1]?.[0] ?? null, left: 0, width, depth }]);
  }
  const scale = width / rows[rows.length - 1][0].branch.size;
  for (let depth = rows.length; rows[depth - 1].length; depth++) {
    rows.push([]);
    for (const parent of rows[depth - 1]) {
      let left = parent.left;
      for (const branch of parent.branch.children(THINNEST_BOX / scale)) {
        rows[depth].push({ branch, parent, left, width: branch.size * scale, depth });
        left += branch.size * scale;
      }
    }
  }
  return rows.slice(0, -1);
}

/** @param {Box} box */
function pathOf(box) {
  const path = [];
  for (let at = box; at.parent; at = at.parent) path.push(at.branch.func);
  return path.reverse();
}

/** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} top */
function hatch(pen, box, top) {
  pen.save();
  pen.beginPath();
  pen.rect(box.left, top, box.width, ROW_HEIGHT - 1);
  pen.clip();
  pen.beginPath();
  for (let x = box.left - ROW_HEIGHT; x < box.left + box.width; x += 7) {
    pen.moveTo(x, top + ROW_HEIGHT);
    pen.lineTo(x + ROW_HEIGHT, top);
  }
  pen.globalAlpha *= 0.2;
  pen.lineWidth = 1;
  pen.stroke();
  pen.restore();
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitText(pen, text, room) {
  const width = pen.measureText(text).width;
  return width <= room ? text : `${text.slice(0, Math.max((text.length * room) / width - 2, 1))}…`;
}

/** @param {Scene} scene @param {Box[][]} rows @param {Box | undefined} cursor */
function paintFlame(scene, rows, cursor) {
  const { model, state, matches } = scene;
  const { scrollTop, clientHeight } = byId("flame-scroll");
  const { pen } = prepareCanvas("flame", clientHeight);
  const [ink, match] = [themeColour("ink"), themeColour("match")];
  const first = Math.floor(scrollTop / ROW_HEIGHT);
  pen.strokeStyle = ink;
  for (const box of rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).flat()) {
    const { branch, left, width } = box;
    const func = model.functions[branch.func];
    const top = box.depth * ROW_HEIGHT - scrollTop;
    pen.globalAlpha = (matches ? !matches[branch.func] : box.depth < state.zoom.length) ? 0.45 : 1;
    if (matches?.[branch.func]) pen.fillStyle = match;
    else
      pen.fillStyle = model.sideRuns
        ? colourOfChange(branch.total)
        : colourOf(func, branch.inlined);
    pen.beginPath();
    pen.roundRect(
      left,
      top,
      width - (width > 2 ? 1 : 0.3),
      ROW_HEIGHT - 1,
      func.kind === "loop" ? 9 : 2,
    );
    pen.fill();
    if (func.kind === "uncertain") hatch(pen, box, top);
    pen.lineWidth = box === cursor ? 2.5 : 1;
    if (box === cursor || (branch.func && branch.func === state.func)) pen.stroke();
    if (width < 28) continue;
    pen.fillStyle = ink;
    pen.font = `${branch.inlined ? "italic " : ""}12px system-ui, sans-serif`;
    pen.fillText(
      fitText(pen, labelOf(scene, branch), width - 8),
      left + 4,
      top + ROW_HEIGHT / 2,
      width - 6,
    );
  }
}

/** @param {Scene} scene @param {Box | undefined} box @param {number} x @param {number} y */
function showTip(scene, box, x, y) {
  const tip = byId("tip");
  tip.hidden = !box;
  if (!box) return;
  const func = scene.model.functions[box.branch.func];
  const notes = [func.module, box.branch.inlined ? "inlined" : ""].filter(Boolean).join(", ");
  tip.replaceChildren(
    element("b", "", func.label),
    element("div", "", describeCost(scene, box.branch)),
    element("div", "dim", notes),
  );
  tip.style.left = `${Math.max(Math.min(x + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${Math.min(y + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

/** @param {Box[][]} rows @param {Box} box @param {string} key */
function boxBeside(rows, box, key) {
  const row = rows[box.depth];
  return {
    ArrowUp: box.parent,
    ArrowDown: rows[box.depth + 1]?.find((child) => child.parent === box),
    ArrowLeft: row[row.indexOf(box) - 1],
    ArrowRight: row[row.indexOf(box) + 1],
  }[key];
}

/** The path of the box that the arrow keys move from. @type {number[]} */
let cursorPath = [];

/** @param {Scene} scene */
export function showFlame(scene) {
  const [scroll, canvas] = [byId("flame-scroll"), byId("flame")];
  const rows = layOut(scene, canvas.clientWidth);
  const cursor = rows[cursorPath.length]?.find((box) => String(pathOf(box)) === String(cursorPath));
  const boxAt = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    rows[Math.floor((offsetY + scroll.scrollTop) / ROW_HEIGHT)]?.find(
      (box) => offsetX >= box.left && offsetX < box.left + box.width,
    );
  const choose = (/** @type {Box} */ box, /** @type {boolean} */ zooms) => {
    cursorPath = pathOf(box);
    scene.change({ func: box.branch.func, zoom: zooms ? cursorPath : scene.state.zoom }, !zooms);
  };
  byId("flame-depth").style.height =
    `${Math.max(rows.length * ROW_HEIGHT - scroll.clientHeight + 8, 0)}px`;
  scroll.onscroll = () => paintFlame(scene, rows, cursor?.depth ? cursor : undefined);
  scroll.dispatchEvent(new Event("scroll"));
  canvas.onmousemove = (event) => showTip(scene, boxAt(event), event.clientX, event.clientY);
  canvas.onmouseleave = () => showTip(scene, undefined, 0, 0);
  canvas.onclick = (event) => {
    const box = boxAt(event);
    if (box) choose(box, event.detail > 1 || box.depth < scene.state.zoom.length);
  };
  scroll.onkeydown = (event) => {
    const box = event.key === "Enter" ? cursor : boxBeside(rows, cursor ?? rows[0][0], event.key);
    if (!box) return;
    event.preventDefault();
    const top = box.depth * ROW_HEIGHT;
    scroll.scrollTop = Math.min(
      Math.max(scroll.scrollTop, top + ROW_HEIGHT - scroll.clientHeight),
      top,
    );
    choose(box, event.key === "Enter");
  };
}
