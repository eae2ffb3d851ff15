// browser.js PAGE SCRIPT: opens a page in Chromium and runs the body of an async function on it.
// Prints what that returns, with the console's errors and any request that the page made.
// With SONDE_BROWSER=firefox it is Debian's Firefox, driven through WebDriver BiDi.
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

const [path, script] = process.argv.slice(2);
const [file, fragment] = path.split("#");
const pathOf = (name) =>
  execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
const browser = await (process.env.SONDE_BROWSER === "firefox"
  ? firefox.launch({ executablePath: pathOf("firefox-esr"), channel: "moz-firefox" })
  : chromium.launch({
      executablePath: pathOf("chromium"),
      args: ["--disable-gpu", "--disable-quic"],
      ignoreDefaultArgs: ["--hide-scrollbars"],
    }));
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
  const [errors, requests] = [[], []];
  page.setDefaultTimeout(60000);
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("request", (request) => request.isNavigationRequest() || requests.push(request.url()));
  await page.goto(`${pathToFileURL(file)}#${fragment ?? ""}`);
  const result = await new (async () => {}).constructor("page", script)(page);
  console.log(JSON.stringify({ result, errors, requests }));
} finally {
  await browser.close();
}
