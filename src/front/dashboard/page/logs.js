// The end of a server's log, or of the daemon's.

import { every, get, refresh } from "./api.js";
import { empty, h, render, serverPicker } from "./dom.js";
import { clock } from "./format.js";

/** @import { Context, View } from "./api.js" */

/** @param {Context} context @returns {View} */
export function logsView({ status, params, signal }) {
  let server = params.get("server") ?? "";
  const log = liveLog(() => server, signal);
  const search = h("input", { type: "search", placeholder: "Filter lines", "aria-label": "Filter lines" });
  search.oninput = () => log.filter(search.value);
  const servers = serverPicker("The daemon", status.servers.map((it) => it.name), server, (chosen) => {
    server = chosen;
    refresh();
  });
  return {
    title: "Logs",
    nodes: [
      h("div", { class: "heading" }, h("h1", {}, "Logs"), h("div", { class: "controls" }, servers, search)),
      h("section", { class: "card tall" }, log.node),
    ],
  };
}

/** It stays at the end, unless the reader has scrolled up. @param {() => string} server @param {AbortSignal} signal */
export function liveLog(server, signal) {
  const node = h("div", { class: "log mono", tabindex: 0, role: "region", "aria-label": "Log" });
  let known = { server: "", stamp: "", lines: /** @type {string[]} */ ([]) };
  let needle = "";
  /** @param {boolean} toEnd */
  function draw(toEnd) {
    const follows = toEnd || node.scrollHeight - node.scrollTop - node.clientHeight < 40;
    const lines = known.lines.filter((line) => line.toLowerCase().includes(needle));
    render(node, lines.length ? lines.map(logLine) : empty(needle ? "No line matches." : "Nothing has been logged."));
    if (follows) node.scrollTop = node.scrollHeight;
  }
  const load = async () => {
    const [wanted, isSame] = [server(), server() === known.server];
    const { stamp, lines } = await get("log", { server: wanted, known: isSame ? known.stamp : "" }, signal);
    if (!lines) return;
    known = { server: wanted, stamp, lines };
    draw(!isSame);
  };
  every(2000, signal, load, (problem) => {
    known.stamp = "";
    render(node, empty(problem));
  });
  /** @param {string} text */
  const filter = (text) => {
    needle = text.toLowerCase();
    draw(true);
  };
  return { node, filter };
}

/** @param {string} line */
function logLine(line) {
  const [, time, text] = /^(\d{4}-\S+Z) +(.*)$/s.exec(line) ?? ["", "", line];
  return h("div", { "data-key": time },
    h("time", { title: time }, time && clock(time)),
    h("span", { class: text.startsWith("[mcpvisor]") && "own" }, text));
}
