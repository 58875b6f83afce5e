/** Typed values for placeholders, from `context.query` and from templates. Nothing is coerced. */

import * as duckdb from "@duckdb/node-api";
import { isInteger } from "./column-types.js";
import { foldCase, type Admitted } from "./guard.js";
import { isInstant, microseconds } from "./instant.js";
import { isObject, own, type Json, type JsonObject } from "./json.js";
import type { Template } from "./manifest.js";
import { Refusal } from "./refusal.js";

export interface Binding {
  value: duckdb.DuckDBValue;
  type: duckdb.DuckDBType;
}

function bind(type: Json | undefined, value: Json | undefined): Binding | undefined {
  if (type === "string" && typeof value === "string") return { value, type: duckdb.VARCHAR };
  if (type === "boolean" && typeof value === "boolean") return { value, type: duckdb.BOOLEAN };
  if (type === "integer" && isInteger(value, 64)) return { value, type: duckdb.BIGINT };
  if (type === "float" && (typeof value === "number" || typeof value === "bigint")) {
    return { value: Number(value), type: duckdb.DOUBLE };
  }
  if (type === "timestamp" && isInstant(value)) {
    return { value: duckdb.timestampTZValue(microseconds(value)), type: duckdb.TIMESTAMPTZ };
  }
  return undefined;
}

// spec: read.guard.query-binding
export function bindParameters(statement: Admitted, parameters: JsonObject) {
  const rejected = (name: string, reason: string) =>
    new Refusal("QueryParameterRejected", `\`${name}\` ${reason}`);
  const bindings = new Map<string, Binding>();
  for (const [name, typed] of Object.entries(parameters)) {
    if (!statement.placeholders.has(foldCase(name))) throw rejected(name, "is not used");
    const wellFormed = isObject(typed) && Object.keys(typed).length === 2;
    const binding = wellFormed ? bind(typed.type, typed.value) : undefined;
    if (!binding) throw rejected(name, "needs a known `type` and a `value` of that type");
    bindings.set(foldCase(name), binding);
  }
  for (const name of statement.placeholders) {
    if (!bindings.has(name)) throw rejected(name, "has no value");
    if (Number(name) > statement.placeholders.size) throw rejected(name, "follows a gap");
  }
  return bindings;
}

export function declaredParameters(template: Template): { name: string; type: string }[] {
  return (template.parameters ?? []).map((parameter) => {
    const [name = "", type = ""] = parameter.split(":").map((part) => part.trim());
    return { name, type };
  });
}

// spec: read.guard.template-binding
export function bindArguments(statement: Admitted, template: Template, given: JsonObject) {
  const rejected = (name: string, reason: string) =>
    new Refusal("TemplateArgumentRejected", `\`${name}\` ${reason}`);
  const declared = declaredParameters(template);
  for (const name of Object.keys(given)) {
    if (!declared.some((parameter) => parameter.name === name))
      throw rejected(name, "is not declared");
  }
  const numbered = statement.placeholders.has("1");
  return new Map(
    declared.map(({ name, type }, index) => {
      const binding = bind(type, own(given, name));
      if (!binding) throw rejected(name, `needs a value of type ${type}`);
      return [numbered ? String(index + 1) : name, binding];
    }),
  );
}
