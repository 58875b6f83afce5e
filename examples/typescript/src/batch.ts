/** Turns a producer's rows into typed columns and the values that go into a data file. */

import { inferType, isInteger, mergeColumns, mergeTypes, VARIANT_VALUES } from "./column-types.js";
import type { Column, ColumnType } from "./column-types.js";
import { isInstant } from "./instant.js";
import { isObject, own, type Json, type JsonObject } from "./json.js";
import { Refusal } from "./refusal.js";

const OPTIONAL_COLUMNS = ["_modality", "_lang", "_provenance", "_prompt_hash"];
const ENGINE_NAME =
  /^_(ingested_at|(run|site)_id|(row|commit|batch)_seq|authored_(by|agent)|taint|available_(imputed|reconstructed))$/;
// Inference would take these for text or JSON, so a stored one governs later landings.
const LASTING_KINDS = ["Binary", "Vector", "List", "Map", "Struct", "Variant"];

/** `typed` holds the types that were asked for, of which the first for a name wins. */
export function prepareBatch(rows: JsonObject[], typed: Column[], stored: Column[]) {
  const known = [...typed, ...stored.filter(({ type }) => LASTING_KINDS.includes(type.kind))];
  const names = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  // spec: store.reserve.injected, store.reserve.no-placeholder
  const produced = names.filter((name) => !ENGINE_NAME.test(name));
  const columns = produced.map((name): Column => {
    if (name.startsWith("_") && !OPTIONAL_COLUMNS.includes(name)) {
      throw new Refusal("StoreReservedColumnName", `\`${name}\``);
    }
    return known.find((column) => column.name === name) ?? { name, type: infer(name, rows) };
  });
  return {
    columns: mergeColumns(stored, columns),
    rows: rows.map((row) => storedFields(row, columns)),
  };
}

function infer(name: string, rows: JsonObject[]): ColumnType {
  return rows
    .map((row) => inferType(own(row, name) ?? null))
    .reduce((merged, type) => mergeTypes(name, merged, type));
}

function storedFields(record: JsonObject, fields: Column[]): JsonObject {
  return Object.fromEntries(
    fields.map(({ name, type }) => [name, storedValue(name, own(record, name) ?? null, type)]),
  );
}

function storedValue(name: string, value: Json, type: ColumnType): Json {
  const stored = value === null ? null : convert(name, value, type);
  if (stored === undefined) {
    throw new Refusal("StoreSchemaIncompatible", `a value of \`${name}\` is no ${type.kind}`);
  }
  return stored;
}

/** Gives undefined for a value that does not fit its type. */
function convert(name: string, value: Json, type: ColumnType): Json | undefined {
  const provided = (fits: boolean) => (fits ? value : undefined);
  switch (type.kind) {
    case "Null":
    case "Json":
      return value;
    case "Boolean":
    case "Utf8":
      return provided(inferType(value).kind === type.kind);
    case "Int32":
      return provided(isInteger(value, 32));
    case "Int64":
      return provided(isInteger(value, 64));
    case "Float64":
      return provided(isNumber(value));
    case "Timestamp":
      return isInstant(value) ? value.toUpperCase() : undefined;
    case "Vector":
      return provided(Array.isArray(value) && value.length === type.width && value.every(isNumber));
    case "Binary": {
      const bytes = Buffer.from(String(value), "base64");
      const fits =
        bytes.toString("base64") === value && bytes.length === (type.width ?? bytes.length);
      // One cast turns the engine's own escapes into bytes at any depth, which base64 would not allow.
      return fits ? bytes.toString("hex").replace(/../g, "\\x$&") : undefined;
    }
    case "List":
      if (!Array.isArray(value)) return undefined;
      return value.map((item) => storedValue(name, item, type.item));
    case "Map":
      if (!isObject(value)) return undefined;
      return storedFields(
        value,
        Object.keys(value).map((key) => ({ name: key, type: type.item })),
      );
    case "Struct": {
      const isField = (key: string) => type.fields.some((field) => field.name === key);
      if (!isObject(value) || !Object.keys(value).every(isField)) return undefined;
      return storedFields(value, type.fields);
    }
    case "Variant":
      return convertVariant(name, value);
  }
}

function convertVariant(name: string, value: Json): Json | undefined {
  const set = isObject(value)
    ? VARIANT_VALUES.filter((field) => (value[field.name] ?? null) !== null)
    : VARIANT_VALUES.filter((field) => field.type.kind === inferType(value).kind);
  // spec: store.reconcile.variant
  if (set.length !== 1) return undefined;
  const { name: kind, type } = set[0]!;
  if (isObject(value) && value.kind !== kind) return undefined;
  return { kind, [kind]: storedValue(name, isObject(value) ? value[kind]! : value, type) };
}

function isNumber(value: Json): boolean {
  return typeof value === "number" || typeof value === "bigint";
}
