// A colour for each function, for the views in which colour tells functions apart. It follows from
// the function's key, so it is the same in every view and every page.
import { hashOf, isDark, spreadOverSlots } from "./display.js";

/** @import { Func, Model } from "./model.js" */
/** @typedef {[hue: number, saturation: number, lightness: number]} Shade */

/** Neighbours differ much, and none is near the blue of waiting. @type {Shade[]} */
const SHADES = [
  [152, 50, 52],
  [32, 92, 55],
  [275, 55, 70],
  [50, 90, 44],
  [355, 75, 64],
  [182, 60, 46],
  [88, 50, 50],
  [322, 55, 70],
  [24, 42, 58],
  [245, 55, 66],
  [125, 45, 72],
  [8, 80, 74],
];
const WAITING_HUE = 212;

/** @param {Func} func @param {number} slot @returns {Shade} */
function shadeOf(func, slot = hashOf(func.key) % SHADES.length) {
  if (func.kind === "waiting") return [WAITING_HUE, 65, 66 + 2 * (slot % 6)];
  return func.kind === "uncertain" ? [0, 0, 62] : SHADES[slot];
}

/** Pale enough to write on. @param {Func} func @param {boolean} inlined */
export function paleColourOf(func, inlined) {
  const [hue, saturation] = shadeOf(func);
  const fade = (inlined ? 9 : 0) + (hashOf(func.key) % 5);
  return `hsl(${hue} ${saturation * (isDark() ? 0.6 : 0.8)}% ${isDark() ? 35 - fade : 75 + fade}%)`;
}

/** Red, green and blue, from 0 to 255. @param {Shade} shade */
function channelsOf([hue, saturation, lightness]) {
  const reach = (saturation / 100) * Math.min(lightness, 100 - lightness);
  return [0, 8, 4].map((offset) => {
    const turn = (offset + hue / 30) % 12;
    return Math.round(2.55 * (lightness - reach * Math.max(Math.min(turn - 3, 9 - turn, 1), -1)));
  });
}

/**
 * Three channels for each function. Where two leading functions would share a colour, the later one
 * takes a free one. All other functions are duller, so none is taken for a leading one.
 * @param {Model} model @param {number[]} ranked functions, the most important first
 */
export function strongColours({ functions }, ranked) {
  const leading = ranked.filter((id) => !["waiting", "uncertain"].includes(functions[id].kind));
  const keys = leading.slice(0, SHADES.length).map((id) => functions[id].key);
  const slots = spreadOverSlots(keys, SHADES.length);
  const colours = new Uint8Array(3 * functions.length);
  for (const id of ranked) {
    const slot = slots.get(functions[id].key);
    const [hue, saturation, lightness] = shadeOf(functions[id], slot);
    const isDull = slot === undefined && functions[id].kind !== "waiting";
    colours.set(channelsOf([hue, isDull ? saturation / 3 : saturation, lightness]), 3 * id);
  }
  return colours;
}
