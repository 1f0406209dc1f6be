// A form for a tool's arguments. It yields JSON text, so that long numbers reach the tool as typed.

import { h, segments } from "./dom.js";
import { reason } from "./format.js";

/** @param {string} text @param {string} what */
function validJson(text, what) {
  try {
    JSON.parse(text);
    return text;
  } catch (error) {
    throw new Error(`${what} must be JSON: ${reason(error)}`, { cause: error });
  }
}

/** @param {any} inputSchema From a server, so it may have any shape. */
export function argumentFields(inputSchema) {
  const required = Array.isArray(inputSchema?.required) ? inputSchema.required : [];
  const properties = Object.entries(inputSchema?.properties ?? {});
  const fields = properties.map(([name, schema]) => field(name, schema ?? {}, required.includes(name)));
  const form = h("fieldset", {}, fields.map((it) => it.node), !fields.length && h("p", { class: "dim" }, "It names no arguments."));
  const raw = h("textarea", { class: "mono", rows: 8, "aria-label": "Arguments as JSON", spellcheck: "false", hidden: true });
  /** @param {(text: string, what: string) => string} check */
  const fromFields = (check) => `{${fields.flatMap((it) => it.member(check)).map((it) => `\n  ${it}`).join(",")}\n}`;
  let copied = "";
  const modes = segments("Arguments as", { form: "Form", json: "JSON" }, "form", (mode) => {
    raw.hidden = mode === "form";
    form.hidden = form.disabled = !raw.hidden;
    // What was typed as JSON stays until the form changes.
    const latest = fromFields((text) => text);
    if (latest !== copied) raw.value = copied = latest;
  });
  return {
    node: h("div", { class: "stack" }, h("header", {}, h("h3", {}, "Try it"), modes), form, raw),
    json() {
      if (raw.hidden) return fromFields(validJson);
      const text = validJson(raw.value.trim() || "{}", "The arguments");
      if (!text.startsWith("{")) throw new Error("The arguments must be a JSON object.");
      return text;
    },
  };
}

/** @param {string} name @param {Record<string, any>} schema @param {boolean} required */
function field(name, schema, required) {
  const variants = Array.isArray(schema.anyOf) ? schema.anyOf.map((it) => it?.type) : [schema.type].flat();
  const types = variants.filter((it) => it !== "null");
  const type = types.length === 1 && typeof types[0] === "string" ? types[0] : "JSON";
  const choices = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  /** @param {unknown} value */
  const spell = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const common = { required, placeholder: spell(schema.default ?? ""), spellcheck: "false" };
  let input;
  if (choices) {
    const options = choices.map((it) => h("option", { value: JSON.stringify(it) }, spell(it)));
    input = h("select", { required }, h("option", { value: "" }), options);
  } else if (type === "number" || type === "integer") {
    input = h("input", common);
  } else {
    input = h("textarea", { ...common, rows: 1, class: type !== "string" && "mono" });
  }
  const title = h("span", {}, h("span", { class: "mono" }, name), h("span", { class: "dim" }, ` ${type}${required ? ", required" : ""}`));
  return {
    node: h("label", {}, title, input, typeof schema.description === "string" && h("small", { class: "prose" }, schema.description)),
    /** @param {(text: string, what: string) => string} check */
    member(check) {
      if (input.value === "") return [];
      const json = type === "string" && !choices ? JSON.stringify(input.value) : check(input.value, name);
      return [`${JSON.stringify(name)}: ${json}`];
    },
  };
}
