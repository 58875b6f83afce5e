/** The closed set of tools, their schemas, and the check of a call's arguments against them. */

import { ErrorCode, McpError, type Tool } from "@modelcontextprotocol/sdk/types.js";
import { Call, type Session } from "./call.js";
import { namesTemplate } from "./credential.js";
import { describe } from "./describe.js";
import { isObject, own, type Json, type JsonObject } from "./json.js";
import type { Template } from "./manifest.js";
import { declaredParameters } from "./parameters.js";
import { executeTemplate, listFiles, previewFile, query } from "./reads.js";

interface Shape {
  schema: object;
  accepts(value: Json): boolean;
}

interface BuiltIn {
  description: string;
  shapes: Record<string, Shape>;
  required?: string[];
  answer(call: Call): object | Promise<object>;
}

const TEXT: Shape = { schema: { type: "string" }, accepts: (value) => typeof value === "string" };
const FLAG: Shape = { schema: { type: "boolean" }, accepts: (value) => typeof value === "boolean" };
const OBJECT: Shape = { schema: { type: "object" }, accepts: isObject };
const COUNT: Shape = {
  schema: { type: "integer", minimum: 0 },
  accepts: (value) => typeof value === "bigint" && value >= 0n,
};

// The other shared arguments belong to other profiles. They are refused as unknown, never ignored.
// spec: read.register.budget-arguments
const BUDGETS = { max_duration_ms: COUNT, max_response_bytes: COUNT };

/** The set of tools is the same in every profile, so these are listed and always fail. */
function outsideProfile(profile: string, shapes: BuiltIn["shapes"] = BUDGETS): BuiltIn {
  const description = `Part of the ${profile} profile, which this server does not offer.`;
  return {
    description,
    shapes,
    answer() {
      throw new Error(description);
    },
  };
}

// spec: read.register.tool-set
const BUILT_INS: Record<string, BuiltIn> = {
  "context.describe": {
    description: "List the tables that you may read, or describe one of them.",
    shapes: { table: TEXT, internals: FLAG, ...BUDGETS },
    answer: describe,
  },
  "context.query": {
    description: "Run one SELECT. Bind `$name` with `parameters`: {name: {type, value}}.",
    shapes: { sql: TEXT, parameters: OBJECT, limit: COUNT, internals: FLAG, ...BUDGETS },
    required: ["sql"],
    answer: query,
  },
  "context.reference": outsideProfile("time"),
  "context.lineage": outsideProfile("time"),
  "context.execute_query": {
    description: "Run a query template by its id.",
    shapes: { id: TEXT, arguments: OBJECT, limit: COUNT, internals: FLAG, ...BUDGETS },
    required: ["id"],
    answer: executeTemplate,
  },
  "context.files": {
    description: "List the data files of the tables that you may read.",
    shapes: { internals: FLAG, ...BUDGETS },
    answer: listFiles,
  },
  "context.file": {
    description: "Preview the rows of one run's file, by its listed path.",
    shapes: { path: TEXT, limit: COUNT, internals: FLAG, ...BUDGETS },
    required: ["path"],
    answer: previewFile,
  },
  "context.subscribe": outsideProfile("time", {}),
  "corpus.retrieve": outsideProfile("retrieval"),
  "memory.recall": outsideProfile("memory"),
  "memory.traverse": outsideProfile("memory"),
  "memory.explain": outsideProfile("memory"),
};

const PARAMETER_SCHEMAS: Record<string, object> = {
  float: { type: "number" },
  timestamp: { type: "string", format: "date-time" },
};

// spec: read.protocol.tool-listing
export function listTools({ manifest, claims }: Session): Tool[] {
  const builtIns = Object.entries(BUILT_INS).map(([name, { description, shapes, required }]) =>
    listing(name, description, schemas(shapes), required),
  );
  const templates = (manifest.query_templates ?? []).filter(({ id }) =>
    namesTemplate(claims.grant, id),
  );
  return [...builtIns, ...templates.map(templateListing)];
}

// spec: read.register.template-projection
function templateListing(template: Template): Tool {
  const { id, max_rows } = template;
  const parameters = declaredParameters(template);
  const properties = schemas(BUDGETS);
  for (const { name, type } of parameters) properties[name] = PARAMETER_SCHEMAS[type] ?? { type };
  const required = parameters.map(({ name }) => name);
  const tool = listing(id, `Run the query template ${id}.`, properties, required);
  return { ...tool, ...(max_rows !== undefined && { limits: { max_rows } }) };
}

function schemas(shapes: Record<string, Shape>): Record<string, object> {
  return Object.fromEntries(Object.entries(shapes).map(([name, { schema }]) => [name, schema]));
}

function listing(
  name: string,
  description: string,
  properties: Record<string, object>,
  required?: string[],
): Tool {
  return {
    name,
    description,
    inputSchema: { type: "object", properties, required, additionalProperties: false },
    // spec: read.protocol.tool-annotations
    annotations: { readOnlyHint: true },
  };
}

export function callTool(session: Session, name: string, sent: JsonObject, cancelled: AbortSignal) {
  const template = session.manifest.query_templates?.find(({ id }) => id === name);
  const tool = own(BUILT_INS, template ? "context.execute_query" : name);
  // spec: read.protocol.unknown-tool
  if (!tool) throw invalid("there is no such tool");
  const given = checkArguments(tool, template ? templateCall(template, sent) : sent);
  return tool.answer(new Call(session, given, cancelled));
}

/** A template's own tool is `context.execute_query` with the arguments laid flat. */
function templateCall(template: Template, sent: JsonObject): JsonObject {
  const declared = declaredParameters(template).map(({ name }) => name);
  const isShared = (name: string) => Object.hasOwn(BUDGETS, name) && !declared.includes(name);
  const part = (shared: boolean) =>
    Object.fromEntries(Object.entries(sent).filter(([name]) => isShared(name) === shared));
  return { ...part(true), id: template.id, arguments: part(false) };
}

// spec: read.protocol.argument-shapes
function checkArguments({ shapes, required = [] }: BuiltIn, sent: JsonObject): JsonObject {
  const given: JsonObject = {};
  for (const [name, value] of Object.entries(sent)) {
    const shape = own(shapes, name);
    if (!shape) throw invalid(`the tool takes only: ${Object.keys(shapes).join(", ")}`);
    // spec: read.protocol.null-is-absent
    if (value === null) continue;
    if (!shape.accepts(value))
      throw invalid(`\`${name}\` must fit ${JSON.stringify(shape.schema)}`);
    given[name] = value;
  }
  const missing = required.find((name) => !(name in given));
  if (missing) throw invalid(`\`${missing}\` is required`);
  return given;
}

function invalid(reason: string): McpError {
  return new McpError(ErrorCode.InvalidParams, reason);
}
