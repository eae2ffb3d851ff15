// Uses the viewer as a person does, with the mouse and keys alone. A canvas is read by its tips.

const ROW_HEIGHT = 19;

export class User {
  constructor(page) {
    this.page = page;
  }

  /** A fresh page, with nothing left of the one before. */
  async open(address) {
    const url = new URL(address, this.page.url()).href;
    await this.page.goto("about:blank");
    await this.page.goto(url);
    await this.ready();
  }

  ready() {
    return this.page.waitForFunction(() => document.body?.dataset.ready);
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** Waits until the page has followed the history. */
  async travel(step) {
    await this.page.evaluate(() => {
      window.hasMoved = false;
      addEventListener("popstate", () => (window.hasMoved = true), { once: true });
    });
    await step();
    await this.page.waitForFunction(() => window.hasMoved);
  }

  texts(selector) {
    return this.page.evaluate(
      (wanted) =>
        [...document.querySelectorAll(wanted)]
          .filter((element) => element.checkVisibility())
          .map((element) => element.textContent),
      selector,
    );
  }

  async text(selector) {
    return (await this.texts(selector))[0] ?? null;
  }

  selected() {
    return this.text("#details h2");
  }

  trail() {
    return this.texts("#trail .label");
  }

  /** The point at parts of an element's width and height. */
  point(selector, across, down) {
    return this.page.evaluate(
      ([wanted, x, y]) => {
        const { left, top, width, height } = document.querySelector(wanted).getBoundingClientRect();
        return [Math.round(left + x * width), Math.round(top + y * height)];
      },
      [selector, across, down],
    );
  }

  /** In the flame graph's rows that are in sight. */
  async frame(across, row) {
    const [x, top] = await this.point("#flame", across, 0);
    return [x, top + Math.round((row + 0.5) * ROW_HEIGHT)];
  }

  /** The lines of the tip there. */
  async tip([x, y]) {
    await this.page.mouse.move(x + 1, y);
    await this.page.mouse.move(x, y);
    return this.texts("#tip > *");
  }

  /** The names in some rows of the flame graph, null where there is no frame. */
  async column(across, rows) {
    const names = [];
    for (const row of rows) names.push((await this.tip(await this.frame(across, row)))[0] ?? null);
    return names;
  }

  /** Whether the cursor's dark outline is painted anywhere in the flame graph. */
  seesCursor() {
    return this.page.evaluate(() => {
      const canvas = document.getElementById("flame");
      const { data } = canvas.getContext("2d").getImageData(0, 0, 1, canvas.height);
      return data.some((value, at) => at % 4 === 0 && value < 60 && data[at + 3] > 250);
    });
  }

  colour(selector, [x, y]) {
    return this.page.evaluate(
      ([wanted, x, y]) => {
        const canvas = document.querySelector(wanted);
        const { left, top } = canvas.getBoundingClientRect();
        return String(canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data);
      },
      [selector, x, y],
    );
  }

  /** Firefox counts clicks only within one list of actions, and Playwright sends each apart. */
  async doubleClick([x, y]) {
    if (process.env.SONDE_BROWSER !== "firefox") return this.page.mouse.dblclick(x, y);
    const session = this.page._connection.toImpl(this.page).delegate._session;
    const click = ["pointerDown", "pointerUp"].map((type) => ({ type, button: 0 }));
    const actions = [{ type: "pointerMove", x, y }, ...click, ...click];
    await session.send("input.performActions", {
      context: session.sessionId,
      actions: [{ type: "pointer", id: "pw_mouse", actions }],
    });
  }

  async drag(from, to) {
    await this.page.mouse.move(...from);
    await this.page.mouse.down();
    await this.page.mouse.move(...to, { steps: 3 });
    await this.page.mouse.up();
  }
}
