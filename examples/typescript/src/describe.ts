/** `context.describe`: the listing of tables, and the description of one. */

import { createHash } from "node:crypto";
import type { Call } from "./call.js";
import { whole } from "./ceilings.js";
import { quote } from "./column-types.js";
import { ALLOWED_ZONES } from "./credential.js";
import { own } from "./json.js";
import type { Relation } from "./relations.js";
import { unknownRelation } from "./refusal.js";

export function describe(call: Call): object | Promise<object> {
  const { table } = call.given;
  if (table === undefined) return listTables(call);
  const relation = call.granted.find(({ name }) => name === table);
  if (!relation) throw unknownRelation(String(table));
  return describeTable(call, relation);
}

// spec: read.register.duration-no-statement
function listTables(call: Call): object {
  const tables = call.granted.map(({ name, declaration }) => ({
    table: name,
    kind: "data",
    description: declaration.agent_description ?? null,
    zone_admitted: true,
  }));
  const internals = call.internals({ limit: null })(tables.length);
  return whole({ session_zone: call.session.claims.zone, tables, ...internals }, call.ceilings([]));
}

async function describeTable(call: Call, relation: Relation): Promise<object> {
  const { name: table, columns, declaration } = relation;
  const ceilings = call.ceilings([relation]);
  const row = `struct_pack(${columns.map(({ name }) => quote(name))})`;
  const sql = `SELECT count(*), coalesce(sum(strlen(to_json(${row}))), 0) FROM ${quote(table)}`;
  const { rows } = await call.run({ sql, relations: [relation] }, 1, ceilings);
  const [row_count, bytes] = rows[0]!;
  const schema = columns.map(({ name, type }) => `${name}:${type.kind}`).join("\n");
  // spec: read.register.lexicon-surface
  const { numeric_identifiers, badges } = call.session.manifest.lexicon ?? {};

  // spec: read.register.describe-payload
  const description = {
    table,
    description: declaration.agent_description ?? null,
    hint: declaration.agent_hint ?? null,
    row_count,
    // spec: read.register.size-estimate
    bytes: Number(bytes),
    estimated_tokens: Math.ceil(Number(bytes) / 4),
    columns: columns.map(({ name, type }) => ({
      name,
      type: type.kind,
      // spec: read.register.column-hints
      hint: own(declaration.column_hints, name),
    })),
    schema_fingerprint: createHash("sha256").update(schema).digest("hex"),
    indexes: (declaration.indexes ?? []).map(({ kind, column }) => ({ kind, column })),
    partition_by: declaration.partition_by ?? [],
    // spec: read.register.budget-advertisement
    limits: unlessEmpty(declaration.policy?.limits),
    zone: ALLOWED_ZONES,
    session_zone: call.session.claims.zone,
    zone_admitted: true,
    lexicon: { numeric_identifiers: unlessEmpty(numeric_identifiers), badges: unlessEmpty(badges) },
    example_queries: declaration.example_queries ?? [],
  };
  return whole({ ...description, ...call.internals({ sql, limit: null })(1) }, ceilings);
}

function unlessEmpty(block: object = {}): object | undefined {
  return Object.keys(block).length > 0 ? block : undefined;
}
