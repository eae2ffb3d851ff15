"""The viewer's page, under real mouse and key events."""

import json
import statistics

from harness import ROOT, SONDE, print_table, run
from reading import make_profile

ROUNDS = 3

# An interaction is timed from its last event up to the frame that shows it. Each view is timed when
# it is first opened, with nothing summed for it yet.
TIME_VIEWER = """
const { User } = await import("USER");
const [user, { mouse, keyboard }] = [new User(page), page];
await user.ready();
const times = { "first picture": await page.evaluate(async () => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const timeFrame = () => {
    const start = performance.now();
    window.taken = frame().then(() => performance.now() - start);
  };
  for (const type of ["keydown", "pointerup"]) addEventListener(type, timeFrame, true);
  await frame();
  return performance.now();
}) };
// Steps with no name only lead to the next.
const steps = [
  ["", () => page.waitForTimeout(1000)],
  ["select", async () => mouse.click(...await user.frame(0.02, 1))],
  ["zoom", () => user.press("Enter")],
  ["reset", () => user.press("Escape")],
  ["hot path", () => user.press("h")],
  ["focus", () => user.press("f")],
  ["", () => user.travel(() => user.press("u"))],
  ["hide", () => user.press("x")],
  ["", async () => (await user.travel(() => user.press("u")), user.press("Escape", "/"))],
  ["search, first letter", () => keyboard.type("s")],
  ["search, later letters", () => keyboard.type("tep_1")],
  ["callers and callees", () => user.press("Shift+Enter")],
  ["", () => user.press("Escape", "1")],
  ["choose a time", async () =>
    user.drag(await user.point("#tracks", 0.4, 0.5), await user.point("#tracks", 0.8, 0.5))],
  ["choose a track", async () => mouse.click(...await user.point("#tracks", 0.05, 0.2))],
  ["", () => user.press("Escape")],
  ["inverted", () => user.press("2")],
  ["top-down table", () => user.press("3")],
  ["bottom-up table", () => user.press("4")],
  ["source", () => user.press("9")],
  ["", () => user.press("1", "Escape")],
  ["flat table", () => user.press("5")],
  ["time order", () => user.press("7")],
  ["trace", () => user.press("8")],
  ["trace, deeper", () => user.press("]")],
  ["trace, narrower", () => user.press("+")],
];
for (const [name, step] of steps) {
  await step();
  const taken = await page.evaluate("window.taken");
  if (name) times[name] = taken;
}
return times;
""".replace(
    "USER", (ROOT / "tests/page_user.js").as_uri()
)

TIME_SPEEDSCOPE = """
const start = Date.now();
await page.setInputFiles("input[type=file]", "stacks.txt");
await page.waitForFunction(() => document.title !== "speedscope");
return { "speedscope's first picture, from folded stacks": Date.now() - start };
"""


def time_page(page: object, script: str) -> dict[str, float]:
    command = ["node", ROOT / "tests/browser.js", page, script]
    rounds = [json.loads(run(command).output)["result"] for _ in range(ROUNDS)]
    return {name: float(statistics.median(times[name] for times in rounds)) for name in rounds[0]}


def viewer() -> None:
    """The page with 1 million samples and 200,000 stacks, in Chromium, beside speedscope."""
    profile = make_profile("million.sonde", 10**6, 200000)
    times = {"sonde view": run([SONDE, "view", "-o", "page.html", profile]).seconds * 1000}
    run([SONDE, "export", "-f", "folded", "-o", "stacks.txt", profile])
    speedscope = ROOT / "node_modules/speedscope/dist/release/index.html"
    times |= time_page("page.html", TIME_VIEWER) | time_page(speedscope, TIME_SPEEDSCOPE)
    print_table("The viewer", ["", "ms"], [[name, time] for name, time in times.items()])
