// Checks values against a revision's JSON Schema, and prints the faults.
// Arguments: the folder that holds node_modules, and the schema. Input: [[definition, value], …].
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [folder, schemaPath] = process.argv.slice(2);
const require = createRequire(`${folder}/node_modules/@modelcontextprotocol/sdk/`);
const schema = JSON.parse(readFileSync(schemaPath, "utf8"));
const Ajv = require(schema.$defs ? "ajv/dist/2020" : "ajv").default;
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "mcp");
const faults = [];
for (const [definition, value] of JSON.parse(readFileSync(0, "utf8"))) {
  if (!ajv.validate(`mcp#/${schema.$defs ? "$defs" : "definitions"}/${definition}`, value)) {
    faults.push(`${definition}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
  }
}
console.log(JSON.stringify(faults));
