/** The store's column types: how they are spelt, inferred, merged and read in SQL. */

import type { Json } from "./json.js";
import { Refusal } from "./refusal.js";

// The kinds are the names that `context.describe` shows.
const SCALAR_SQL = {
  Null: "VARCHAR",
  Boolean: "BOOLEAN",
  Int32: "INTEGER",
  Int64: "BIGINT",
  Float64: "DOUBLE",
  Utf8: "VARCHAR",
  Json: "JSON",
  Timestamp: "TIMESTAMPTZ",
};

export type ColumnType =
  | { kind: keyof typeof SCALAR_SQL }
  | { kind: "Variant" }
  | { kind: "Binary"; width?: number }
  | { kind: "Vector"; width: number }
  | { kind: "List" | "Map"; item: ColumnType }
  | { kind: "Struct"; fields: Column[] };

export interface Column {
  name: string;
  type: ColumnType;
}

const SPELLINGS: [RegExp, keyof typeof SCALAR_SQL][] = [
  [/^bool(ean)?$/i, "Boolean"],
  [/^int32$/i, "Int32"],
  [/^(int64|integer)$/i, "Int64"],
  [/^(float64|double)$/i, "Float64"],
  [/^(utf8|string|text)$/i, "Utf8"],
  [/^json$/i, "Json"],
  [/^timestamp$/i, "Timestamp"],
];

export function parseType(spelling: string): ColumnType {
  const text = spelling.trim();
  const scalar = SPELLINGS.find(([pattern]) => pattern.test(text));
  if (scalar) return { kind: scalar[1] };
  if (/^variant$/i.test(text)) return { kind: "Variant" };
  const binary = /^(?:binary|bytes)(?:\((\d+)\))?$/i.exec(text);
  if (binary) return { kind: "Binary", width: binary[1] ? Number(binary[1]) : undefined };
  const vector = /^float(?:16|32)\[(\d+)\]$/i.exec(text);
  if (vector) return { kind: "Vector", width: Number(vector[1]) };
  const list = /^list<(.+)>$/i.exec(text);
  if (list) return { kind: "List", item: parseType(list[1]!) };
  const map = /^map<\s*(?:utf8|string|text)\s*,(.+)>$/i.exec(text);
  if (map) return { kind: "Map", item: parseType(map[1]!) };
  const struct = /^struct<(.+)>$/i.exec(text);
  if (struct) return { kind: "Struct", fields: parseFields(struct[1]!) };
  throw new Error(`\`${spelling}\` is no column type`);
}

function parseFields(text: string): Column[] {
  const fields = [""];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === "<") - Number(character === ">");
    if (character === "," && depth === 0) fields.push("");
    else fields[fields.length - 1] += character;
  }
  return fields.map((field) => {
    const [name = "", ...type] = field.split(":");
    return { name: name.trim(), type: parseType(type.join(":")) };
  });
}

export function parseColumns(spellings: Record<string, string> = {}): Column[] {
  return Object.entries(spellings).map(([name, type]) => ({ name, type: parseType(type) }));
}

// spec: store.reconcile.variant
export const VARIANT_VALUES = parseColumns({
  str: "utf8",
  int: "int64",
  double: "float64",
  bool: "boolean",
  bytes: "binary",
});

export function inferType(value: Json): ColumnType {
  if (value === null) return { kind: "Null" };
  if (typeof value === "boolean") return { kind: "Boolean" };
  if (typeof value === "string") return { kind: "Utf8" };
  // spec: store.reconcile.nested-landing
  if (typeof value === "object") return { kind: "Json" };
  return { kind: isInteger(value, 64) ? "Int64" : "Float64" };
}

export function isInteger(value: unknown, bits: number): value is bigint {
  return typeof value === "bigint" && BigInt.asIntN(bits, value) === value;
}

export function mergeTypes(name: string, old: ColumnType, added: ColumnType): ColumnType {
  // spec: store.reconcile.lattice
  if (old.kind === "Null") return added;
  if (added.kind === "Null" || JSON.stringify(old) === JSON.stringify(added)) return old;
  const pair = [old.kind, added.kind].sort().join(" and ");
  // spec: store.reconcile.float-loss
  if (pair === "Float64 and Int64") return { kind: "Float64" };
  if (pair === "Json and Utf8") return { kind: "Json" };
  // spec: store.reconcile.nested-lattice
  if ("fields" in old && "fields" in added) {
    return { kind: "Struct", fields: mergeColumns(old.fields, added.fields) };
  }
  if ("item" in old && "item" in added && old.kind === added.kind) {
    return { kind: old.kind, item: mergeTypes(name, old.item, added.item) };
  }
  throw new Refusal("StoreSchemaIncompatible", `\`${name}\` cannot hold both ${pair}`);
}

export function mergeColumns(old: Column[], added: Column[]): Column[] {
  // spec: store.reconcile.additive
  const merged = new Map(old.map(({ name, type }) => [name, type]));
  for (const { name, type } of added) {
    merged.set(name, mergeTypes(name, merged.get(name) ?? { kind: "Null" }, type));
  }
  return Array.from(merged, ([name, type]) => ({ name, type }));
}

/** `binary` is the SQL type to give bytes, at whatever depth they lie. */
export function sqlType(type: ColumnType, binary = "BLOB"): string {
  const field = ({ name, type }: Column) => `${quote(name)} ${sqlType(type, binary)}`;
  switch (type.kind) {
    // spec: store.reconcile.half-width
    case "Vector":
      return `FLOAT[${type.width}]`;
    case "Binary":
      return binary;
    case "List":
      return `${sqlType(type.item, binary)}[]`;
    case "Map":
      return `MAP(VARCHAR, ${sqlType(type.item, binary)})`;
    case "Struct":
      return `STRUCT(${type.fields.map(field)})`;
    case "Variant":
      return `STRUCT(kind VARCHAR, ${VARIANT_VALUES.map(field)})`;
    default:
      return SCALAR_SQL[type.kind];
  }
}

export function quote(name: string): string {
  // spec: read.guard.quoted-identifiers
  return `"${name.replaceAll('"', '""')}"`;
}

export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
