/** What an operator declares, and the check that this server enforces all of it. */

export interface Limits {
  max_rows?: number;
  max_duration_ms?: number;
  max_response_bytes?: number;
}

export interface Declaration {
  primary_key?: string[];
  order_by?: string;
  write_mode?: "append" | "replace";
  columns?: Record<string, string>;
  valid_time?: { from: string; to?: string };
  partition_by?: string[];
  indexes?: { kind: string; column: string }[];
  agent_description?: string;
  agent_hint?: string;
  column_hints?: Record<string, string>;
  example_queries?: string[];
  policy?: { limits?: Limits };
}

export interface Template {
  id: string;
  sql: string;
  /** Each is `name:type`. */
  parameters?: string[];
  max_rows?: number;
}

export interface Manifest {
  tables: Record<string, Declaration>;
  query_templates?: Template[];
  lexicon?: { numeric_identifiers?: Record<string, string>; badges?: Record<string, string> };
}

export const LIMIT_KEYS = ["max_rows", "max_duration_ms", "max_response_bytes"];
const READING_KEYS = ["primary_key", "order_by", "write_mode", "columns", "valid_time", "policy"];
const DESCRIBING_KEYS = ["agent_description", "agent_hint", "column_hints", "example_queries"];
// These tune a store's files and change no answer, so it is safe to do nothing about them.
const LAYOUT_KEYS = ["partition_by", "cluster_by", "bloom_filter", "indexes"];

/** A row policy or a mask that was accepted and then ignored would expose what it should hide. */
export function checkManifest(manifest: Manifest): void {
  refuseOtherKeys(manifest, ["tables", "query_templates", "lexicon"]);
  for (const declaration of Object.values(manifest.tables)) {
    refuseOtherKeys(declaration, [...READING_KEYS, ...DESCRIBING_KEYS, ...LAYOUT_KEYS]);
    refuseOtherKeys(declaration.policy ?? {}, ["limits"]);
    refuseOtherKeys(declaration.policy?.limits ?? {}, LIMIT_KEYS);
  }
}

export function refuseOtherKeys(block: object, known: string[]): void {
  const other = Object.keys(block).find((key) => !known.includes(key));
  if (other !== undefined) throw new Error(`\`${other}\` is not enforced by this server`);
}
