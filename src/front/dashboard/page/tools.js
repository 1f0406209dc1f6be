// The catalogue: a search, and one tool to read and try.

import { get, post, refresh } from "./api.js";
import { empty, h, render, serverPicker } from "./dom.js";
import { argumentFields } from "./form.js";
import { count, latency, reason } from "./format.js";

/** @import { Context, View } from "./api.js" */
/** @typedef {{name: string, server: string, tokens: number, definition: Record<string, any>}} Tool */

const MAX_LISTED = 300;
const MAX_TEXT = 200_000;
const HINTS = { readOnlyHint: "says: read-only", destructiveHint: "says: destructive" };

/** @param {Tool} tool */
const describe = (tool) => String(tool.definition.description ?? "");

/** @param {Context} context @returns {View} */
export function toolsView({ status, params, signal }) {
  const [summary, list] = [h("p"), h("div", { class: "tool-list" }, empty("Reading the catalogue…"))];
  const detail = h("section", { class: "card tool", tabindex: -1 }, empty("Choose a tool to read about it and try it."));
  const search = h("input", { type: "search", placeholder: "Name or purpose", "aria-label": "Search tools" });
  let [tools, ranked] = [/** @type {Tool[]} */ ([]), /** @type {string[]} */ ([])];
  let [server, chosen, catalogueOf, typing] = [params.get("server") ?? "", "", /** @type {string | null} */ (null), 0];
  /** @param {unknown} error */
  const failed = (error) => render(list, empty(reason(error)));

  /** What `search_tools` would give an agent, and then whatever else holds the very words. */
  function matches() {
    const needle = search.value.trim().toLowerCase();
    const best = ranked.flatMap((name) => tools.filter((it) => it.name === name));
    const literal = tools.filter((it) => `${it.name} ${describe(it)}`.toLowerCase().includes(needle));
    return [...new Set([...best, ...literal])].filter((it) => !server || it.server === server);
  }

  function draw() {
    const found = matches();
    const tokens = found.reduce((sum, it) => sum + it.tokens, 0);
    render(summary, `${count(found.length, "tool")} · about ${count(tokens, "token")} in a prompt`);
    const rows = found.slice(0, MAX_LISTED).map((tool) =>
      h("button", { "data-key": tool.name, "aria-current": String(tool.name === chosen), onclick: () => choose(tool) },
        h("span", { class: "mono" }, tool.name), h("small", {}, describe(tool).slice(0, 200))));
    const more = found.length - rows.length;
    render(list, rows, !found.length && empty("No tool matches."), more > 0 && empty(`Search to see ${more} more.`));
  }

  /** @param {Tool} tool */
  function choose(tool) {
    chosen = tool.name;
    draw();
    detail.replaceChildren(...toolDetail(tool));
    detail.focus();
  }

  async function rank() {
    const query = search.value.trim();
    const names = query ? await get("search", { query }, signal) : [];
    if (query !== search.value.trim()) return;
    ranked = names;
    draw();
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => rank().catch(failed), 150);
  };
  const servers = serverPicker("All servers", status.servers.map((it) => it.name), server, (name) => {
    server = name;
    draw();
  });
  return {
    title: "Tools",
    nodes: [
      h("div", { class: "heading" }, h("div", {}, h("h1", {}, "Tools"), summary), h("div", { class: "controls" }, servers, search)),
      h("div", { class: "split" }, h("section", { class: "card", "aria-label": "Catalogue" }, list), detail),
    ],
    async update({ servers: latest }) {
      // Every change to a server's tools is among its events.
      const signature = JSON.stringify(latest.map((it) => [it.name, it.enabled, it.tools, it.events.at(-1)]));
      if (signature === catalogueOf) return;
      catalogueOf = signature;
      try {
        const read = await get("tools", {}, signal);
        if (signature === catalogueOf) tools = read;
        draw();
      } catch (error) {
        catalogueOf = null;
        failed(error);
      }
    },
  };
}

/** @param {Tool} tool */
function toolDetail(tool) {
  const hints = Object.entries(HINTS).filter(([key]) => tool.definition.annotations?.[key] === true);
  return [
    h("header", {},
      h("h2", { class: "mono" }, tool.name, hints.map(([, text]) => h("span", { class: "badge" }, text))),
      h("a", { href: `#/server?name=${encodeURIComponent(tool.server)}` }, tool.server)),
    h("div", { class: "body" },
      h("p", { class: "prose" }, describe(tool) || "It has no description."),
      folded("Definition", tool.definition)),
    trial(tool),
  ];
}

/** @param {Tool} tool */
function trial(tool) {
  const fields = argumentFields(tool.definition.inputSchema);
  const outcome = h("div", { class: "stack outcome", role: "status" });
  const run = h("button", { class: "primary", type: "submit" }, "Call tool");
  const cancel = h("button", { type: "button", hidden: true }, "Cancel");
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (!cancel.hidden) return;
    const [call, began] = [new AbortController(), performance.now()];
    cancel.onclick = () => call.abort(new Error("Cancelled. The tool may have run."));
    [cancel.hidden, run.ariaDisabled] = [false, "true"];
    render(outcome, h("p", {}, h("span", { class: "state starting" }, "calling")));
    try {
      const result = await post("call", `{"tool":${JSON.stringify(tool.name)},"arguments":${fields.json()}}`, call.signal);
      outcome.replaceChildren(...resultNodes(result, performance.now() - began));
    } catch (error) {
      render(outcome, h("p", { class: "bad prose" }, reason(error)));
    }
    [cancel.hidden, run.ariaDisabled] = [true, null];
    refresh();
  }
  const form = h("form", { class: "body" }, fields.node, h("div", { class: "controls" }, run, cancel), outcome);
  form.onsubmit = submit;
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  return form;
}

/** @param {Record<string, any>} result @param {number} ms */
function resultNodes(result, ms) {
  const verdict = result.isError === true ? ["failed", "error"] : ["running", "ok"];
  const blocks = (Array.isArray(result.content) ? result.content : []).map((block) => {
    const isPicture = block?.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(block.mimeType);
    if (isPicture) return h("img", { src: `data:${block.mimeType};base64,${block.data}`, alt: "An image from the tool" });
    return text(typeof block?.text === "string" ? block.text : JSON.stringify(block, null, 2));
  });
  const head = h("p", {}, h("span", { class: `state ${verdict[0]}` }, verdict[1]), h("span", { class: "dim" }, ` in ${latency(ms)}`));
  return [head, ...blocks, folded("Whole result", result)];
}

/** @param {string} content */
function text(content) {
  const rest = content.length - MAX_TEXT;
  return h("pre", { tabindex: 0 }, content.slice(0, MAX_TEXT), rest > 0 && `\n… and ${count(rest, "more character")}`);
}

/** @param {string} title @param {unknown} value */
const folded = (title, value) => h("details", {}, h("summary", {}, title), text(JSON.stringify(value, null, 2)));
