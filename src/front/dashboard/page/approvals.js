// Shows how a pinned server's tools have changed, and approves exactly what it shows.

import { actionButton, get } from "./api.js";
import { empty, h, panel, render } from "./dom.js";
import { count, reason } from "./format.js";

/**
 * @typedef {{key: string, before: string | null, after: string | null}} Member
 * @typedef {{tool: string, is_new: boolean, digest: string, members: Member[]}} Change
 */

/** @param {string} server @param {AbortSignal} signal */
export function approvals(server, signal) {
  const node = h("div", { class: "approvals" });
  let shown = "";
  /** @param {string[]} digests */
  async function update(digests) {
    const wanted = digests.join();
    if (wanted === shown) return;
    shown = wanted;
    try {
      const changes = wanted ? await get("changes", { server }, signal) : [];
      // New nodes, so that a focused button never comes to stand for another definition.
      if (shown === wanted) node.replaceChildren(...(changes.length ? [review(server, changes)] : []));
    } catch (error) {
      shown = "failed";
      render(node, empty(reason(error)));
    }
  }
  return { node, update };
}

/** @param {string} server @param {Change[]} changes */
function review(server, changes) {
  /** @param {string} text @param {string} what @param {Change[]} some */
  const approve = (text, what, some) => {
    const body = { server, digests: some.map((it) => it.digest) };
    return actionButton({ text, label: `Approve ${what}`, path: "approve", body, done: `Approved ${what}`, kind: "primary" });
  };
  const all = changes.length > 1 && approve("Approve all", `all ${count(changes.length, "tool")}`, changes);
  return panel("Waiting for your approval", all, changes.map((change) =>
    h("article", { class: "body" },
      h("header", {},
        h("h3", { class: "mono" }, change.tool, h("span", { class: "badge" }, change.is_new ? "new" : "changed")),
        approve("Approve", change.tool, [change])),
      change.members.map((member) => h("div", {}, h("h4", {}, member.key), difference(member))))));
}

/** The lines between the common start and end, with two of each for context. @param {Member} member */
function difference(member) {
  const [before, after] = [member.before, member.after].map((text) => text?.split("\n") ?? []);
  const shortest = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < shortest && before[start] === after[start]) start += 1;
  while (start + end < shortest && before.at(-1 - end) === after.at(-1 - end)) end += 1;
  if (start === before.length && start === after.length) {
    return h("p", { class: "dim" }, "It reads the same: the change is in a masked secret, a line ending or a type.");
  }
  /** @param {"span" | "del" | "ins"} tag @param {string[]} some */
  const lines = (tag, some) => some.map((line) => h(tag, {}, line));
  return h("div", { class: "diff mono" },
    lines("span", after.slice(Math.max(0, start - 2), start)),
    lines("del", before.slice(start, before.length - end)),
    lines("ins", after.slice(start, after.length - end)),
    lines("span", after.slice(after.length - end, after.length - end + 2)));
}
