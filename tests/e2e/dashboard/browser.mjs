// Uses the dashboard in headless Chromium, as its owner would.
//
//   node browser.mjs PLAYWRIGHT_FOLDER MCPVISOR
//
// It runs in a scratch home with the servers `plain` and `pinned`; `pinned` lists tools.json.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const [playwright, binary] = process.argv.slice(2);
const { chromium } = createRequire(import.meta.url)(playwright);
const mcpvisor = (...args) => execFileSync(binary, args, { encoding: "utf8", stdio: "pipe" }).trim();
const server = (name) => JSON.parse(mcpvisor("status", "--json")).servers.find((it) => it.name === name);

const MARKUP = '<img id="planted" src="x"><script>document.title = "planted"</script><b>Greets</b>';

function describeTool(description) {
  const properties = { who: { type: "string", description: MARKUP }, times: { type: "integer" } };
  const tool = { name: "greet", description, inputSchema: { type: "object", properties, required: ["who"] } };
  writeFileSync("tools.json", JSON.stringify([tool]));
  mcpvisor("restart", "pinned");
}

const folders = process.env.PATH.split(delimiter);
const executablePath = folders.map((it) => join(it, "chromium")).find(existsSync);
assert(executablePath, "chromium is not on PATH; run scripts/install-test-tools");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

try {
  describeTool("Greets somebody");
  mcpvisor("call", "plain__echo");
  const link = mcpvisor("dashboard");
  const page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (it) => new URL(it.url()).origin === new URL(link).origin || faults.push(it.url()));
  const press = (role, name) => page.getByRole(role, { name, exact: true }).press("Enter");
  const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const seesAsText = async (selector) => {
    await sees(selector, MARKUP);
    assert.equal(await page.locator("#planted, main script, main b").count(), 0);
  };

  // The link signs in once, and leaves neither its code nor a cookie behind.
  await page.goto(link);
  await sees("tr[data-key=plain] .state", "running");
  assert(!page.url().includes("login"));
  assert.deepEqual(await page.context().cookies(), []);
  const latecomer = await browser.newPage();
  await latecomer.goto(link, { timeout: 90_000 });
  await latecomer.getByText("This link has been used").waitFor({ timeout: 90_000 });
  await latecomer.close();

  // A killed child shows without a reload, and the buttons work by keyboard.
  process.kill(server("plain").pid, "SIGKILL");
  await sees("tr[data-key=plain] .state", "failed");
  await sees("tr[data-key=plain]", "SIGKILL");
  await press("button", "Disable plain");
  await sees("tr[data-key=plain] .state", "disabled");
  assert.match(readFileSync("mcpvisor/config.toml", "utf8"), /enabled = false/);
  await page.keyboard.press("Enter");
  await sees(".toast", "Enabled plain");
  const before = server("pinned").pid;
  await press("button", "Restart pinned");
  await sees(".toast", "Restarted pinned");
  assert.notEqual(server("pinned").pid, before);

  // A changed tool is shown, hidden characters and all, and approved.
  describeTool(`${MARKUP}\u202e`);
  await press("link", "Review pinned");
  await sees("del", "Greets somebody");
  await sees("ins", "\\u{202e}");
  await seesAsText("ins");
  assert.equal(server("pinned").withheld.length, 1);
  await press("button", "Approve greet");
  await sees(".toast", "Approved greet");
  assert.deepEqual(server("pinned").withheld, []);
  await sees(".log", "its tools were approved");

  // It is found and called. A long number arrives as it was typed.
  await press("link", "Tools");
  await sees(".tool-list", "plain__echo");
  await page.keyboard.press("/");
  await page.keyboard.type("greeting");
  await page.locator(".tool-list button", { hasText: "plain__echo" }).waitFor({ state: "detached" });
  await press("button", /^pinned__greet/);
  await seesAsText(".tool p");
  await seesAsText(".tool label");
  await page.getByLabel(/^who/).fill("<b>you</b>");
  await page.getByLabel(/^times/).fill("12345678901234567890");
  await press("button", "Call tool");
  await sees(".outcome pre", '{"who":"<b>you</b>","times":12345678901234567890}');

  await press("link", "Calls");
  await sees(".call-list li", "pinned / greet");
  await sees(".chart.calls strong", /^2$/);

  mcpvisor("call", "plain__stderr", JSON.stringify({ text: MARKUP }));
  await press("link", "Logs");
  await sees("h1", "Logs");
  await page.getByLabel("Server").selectOption("plain");
  await seesAsText(".log");

  await page.setViewportSize({ width: 360, height: 740 });
  for (const [section, content] of [["Overview", ".call-list"], ["Tools", ".tool-list button"], ["Calls", ".busiest"]]) {
    await press("link", section);
    await sees(content, /./);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${section} is too wide`);
  }

  await page.reload();
  await sees("h1", "Calls");
  await press("button", "Sign out");
  await sees("h1", "Sign in");
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
