// Talks to the daemon, and keeps what is shown up to date.

import { h, toast } from "./dom.js";
import { reason } from "./format.js";

/**
 * @typedef {object} Server
 * @property {string} name
 * @property {string} transport
 * @property {string} target
 * @property {"stopped" | "starting" | "running" | "stopping" | "backoff" | "failed" | "disabled"} state
 * @property {boolean} enabled
 * @property {boolean} pinned
 * @property {boolean} sandboxed
 * @property {number[]} pids
 * @property {number | null} uptime_seconds
 * @property {number | null} memory_bytes
 * @property {number | null} retry_after_seconds
 * @property {number | null} tools
 * @property {number} restarts
 * @property {number} calls_in_flight
 * @property {string | null} last_error
 * @property {string | null} version
 * @property {string | null} protocol
 * @property {string[]} last_stderr
 * @property {string[]} unapproved The digests of the definitions that wait.
 * @property {{tool: string, reason: string}[]} withheld
 * @property {{time: string, message: string}[]} events
 *
 * @typedef {object} Daemon
 * @property {string} version
 * @property {string} started_at
 * @property {number} clients
 * @property {number} dropped_usage_rows
 * @property {string | null} config_error
 * @property {string | null} http_error
 *
 * @typedef {{daemon: Daemon, servers: Server[]}} Status
 * @typedef {{status: Status, params: URLSearchParams, signal: AbortSignal}} Context
 * @typedef {{title: string, nodes: Node[], update?: (status: Status) => void}} View
 */

// Storage belongs to one origin, port included. A cookie would go to every port of this host.
const STORED = "mcpvisor-key";
export const session = new EventTarget();
export const hasKey = () => localStorage.getItem(STORED) !== null;

/** @param {string} path @param {RequestInit} init @param {string | null} key @returns {Promise<any>} */
async function send(path, init, key = localStorage.getItem(STORED)) {
  const headers = { "x-mcpvisor-key": key ?? "", "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers }).catch((error) => {
    throw init.signal?.aborted ? error : new Error("The daemon does not answer.");
  });
  if (response.ok) return JSON.parse(await response.text(), keepDigits);
  if (response.status === 401 && key === localStorage.getItem(STORED)) forget();
  const isJson = response.headers.get("content-type") === "application/json";
  const body = isJson ? await response.json() : { problem: await response.text() };
  const problem = String(body.problem || body.error?.message || response.statusText);
  throw new Error(problem.charAt(0).toUpperCase() + problem.slice(1));
}

/**
 * Keeps a long integer from being rounded, in browsers that can.
 * @param {string} _key @param {unknown} value @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  const isLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLong && context ? Reflect.get(JSON, "rawJSON")(context.source) : value;
}

function forget() {
  localStorage.removeItem(STORED);
  session.dispatchEvent(new Event("end"));
}

/** @param {string} path @param {Record<string, string>} query Empty values are left out. @param {AbortSignal} [signal] */
export function get(path, query, signal) {
  return send(`${path}?${new URLSearchParams(Object.entries(query).filter(([, it]) => it))}`, { signal });
}

/** @param {string} path @param {string} json @param {AbortSignal} [signal] */
export const post = (path, json, signal) => send(path, { method: "POST", body: json, signal });

/** @param {string} code */
export async function signIn(code) {
  localStorage.setItem(STORED, (await send("login", { method: "POST" }, code)).key);
}

export const signOut = () => post("logout", "{}").finally(forget);

const wake = new EventTarget();
export const refresh = () => wake.dispatchEvent(new Event("now"));
document.addEventListener("visibilitychange", refresh);

/**
 * Runs `work` now and then again and again. Slow work is repeated less often, and so is all work
 * in a hidden tab, so that an open page costs the daemon little.
 * @param {number} ms @param {AbortSignal} signal @param {() => Promise<void>} work
 * @param {(problem: string) => void} failed
 */
export async function every(ms, signal, work, failed) {
  while (!signal.aborted) {
    const [began, round] = [performance.now(), new AbortController()];
    const woken = new Promise((resolve) => wake.addEventListener("now", resolve, { signal: round.signal }));
    await work().catch((error) => signal.aborted || failed(reason(error)));
    const pause = document.hidden ? 60_000 : Math.min(60_000, Math.max(ms, 10 * (performance.now() - began)));
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
    round.abort();
  }
}

/** @type {Set<string>} */
const underWay = new Set();

/**
 * A button that has the daemon do something, and says how it went.
 * @param {{text: string, label: string, path: string, body: object, done: string, kind?: string}} action
 */
export function actionButton({ text, label, path, body, done, kind }) {
  const json = JSON.stringify(body);
  const id = path + json;
  const onclick = async () => {
    if (underWay.has(id)) return;
    underWay.add(id);
    refresh();
    await post(path, json).then(() => toast(done, "good"), (error) => toast(reason(error), "bad"));
    underWay.delete(id);
    refresh();
  };
  // `disabled` would take the focus away.
  return h("button", { class: kind, "aria-label": label, "aria-disabled": String(underWay.has(id)), onclick }, text);
}
