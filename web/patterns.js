// Which functions a pattern matches, by the rule of src/analysis/pattern.c.

/** @import { Model } from "./model.js" */

const REGEX_SIGNS = /[\\^$.|?*+()[\]{}]/g;
/** Words in brackets. As a class of characters they would match nearly every name. */
const MARKER = /(?<=^|\|)\[[a-z]{2}[a-z ][^\]|]*\](?=$|\|)/g;
/** An escape, a class of characters or a repeated repetition, which JavaScript reads differently. */
const POSIX_PIECE = /\\(.)|\[(\^?)(\]?(?:\[:\w+:\]|[^\]])*)\]|[*+?]{2,}/gs;
/** @type {Record<string, string>} */
const POSIX_CLASSES = {
  alnum: "A-Za-z0-9",
  alpha: "A-Za-z",
  blank: " \\t",
  cntrl: "\\0-\\x1f\\x7f",
  digit: "0-9",
  graph: "!-~",
  lower: "a-z",
  print: " -~",
  punct: "!-/:-@\\[-`{-~",
  space: "\\s",
  upper: "A-Z",
  xdigit: "0-9A-Fa-f",
};
/** @type {Record<string, string>} */
const WORD_EDGES = { "<": "\\b(?=\\w)", ">": "\\b(?<=\\w)" };

/** @param {string} text */
function escaped(text) {
  return text.replace(REGEX_SIGNS, "\\$&");
}

/** JavaScript's form of a POSIX extended regular expression. @param {string} pattern */
function translated(pattern) {
  return pattern.replace(MARKER, "\\$&").replace(POSIX_PIECE, (whole, sign, not, members) => {
    if (sign) return WORD_EDGES[sign] ?? (/[wWsSbB1-9]/.test(sign) ? whole : escaped(sign));
    if (members === undefined) return new Set(whole).size > 1 ? "*" : whole[0];
    const inside = /** @type {string} */ (members).replace(
      /\[:(\w+):\]|[\\[\]]/g,
      (text, name) => POSIX_CLASSES[name] ?? `\\${text}`,
    );
    return `[${not}${inside}]`;
  });
}

/** @param {string} text */
function mayBeName(text) {
  const count = (/** @type {string} */ sign) => text.split(sign).length;
  return !/^[*+?]/.test(text) && count("(") === count(")") && count("[") === count("]");
}

/** @param {Model} model @param {string} pattern @param {string} flags */
function compiled({ functions }, pattern, flags) {
  const isName = functions.some(({ name, label }) => name === pattern || label === pattern);
  try {
    return new RegExp(isName ? escaped(pattern) : translated(pattern), flags);
  } catch (error) {
    if (!mayBeName(pattern)) throw error;
    return new RegExp(escaped(pattern), flags);
  }
}

/**
 * Throws a SyntaxError for a pattern that can be neither a name nor a regular expression.
 * @param {Model} model @param {string} pattern
 * @param {{ignoresCase?: boolean, withPaths?: boolean}} options
 */
export function matchFunctions(model, pattern, { ignoresCase, withPaths } = {}) {
  const regex = compiled(model, pattern, ignoresCase ? "i" : "");
  const matches = new Uint8Array(model.functions.length);
  model.functions.forEach(({ name, label, file }, id) => {
    matches[id] = +(
      regex.test(name) ||
      (label !== name && regex.test(label)) ||
      (!!withPaths && regex.test(model.sources[file].path))
    );
  });
  return matches.fill(0, 0, 1);
}

/** A pattern for this function and no other, its namesakes aside. @param {Model} model @param {number} id */
export function patternFor(model, id) {
  const { name, label } = model.functions[id];
  const isExact = (/** @type {string} */ text) =>
    model.functions.every(
      (other) => other.name === name || !(other.name.includes(text) || other.label.includes(text)),
    );
  return [label, name].find(isExact) ?? `^${escaped(name)}$`;
}
