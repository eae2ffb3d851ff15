// The values of --derive formulas, as src/events/formula.c works them out and reports print them.

/** Or max(0, 0/0) would pass for a measurement. @param {(a: number, b: number) => number | boolean} compare */
function ofFinite(compare) {
  return (/** @type {number} */ a, /** @type {number} */ b) =>
    Number.isFinite(a) && Number.isFinite(b) ? Number(compare(a, b)) : NaN;
}

/** @type {Record<string, (...operands: number[]) => number>} */
const OPERATIONS = {
  n: (a) => -a,
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "%": (a, b) => a % b,
  "<": ofFinite((a, b) => a < b),
  ">": ofFinite((a, b) => a > b),
  "&": ofFinite((a, b) => !!a && !!b),
  "|": ofFinite((a, b) => !!a || !!b),
  "^": ofFinite((a, b) => !a !== !b),
  l: ofFinite(Math.min),
  g: ofFinite(Math.max),
  d: (a, b) => (b === 0 && !Number.isNaN(a) ? 0 : a / b),
  "?": (a, condition, b) => (!Number.isFinite(condition) ? NaN : condition ? a : b),
};

/** NaN after a division by zero. @param {[string, number][]} steps in postfix order @param {number[]} costs */
export function derivedValue(steps, costs) {
  /** @type {number[]} */
  const stack = [];
  for (const [operation, operand] of steps) {
    const apply = OPERATIONS[operation];
    if (apply) stack.push(apply(...stack.splice(-apply.length)));
    else stack.push(operation === "m" ? costs[operand] : operand);
  }
  return Number.isFinite(stack[0]) ? stack[0] : NaN;
}

/** Three digits, or a whole number. @param {number} value */
export function ratioText(value) {
  if (Number.isNaN(value)) return "-";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4))
    return value
      .toExponential(2)
      .replace(/\.?0*e/, "e")
      .replace(/e-(\d)$/, "e-0$1");
  return size >= 1000 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
}
