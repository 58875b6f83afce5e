/** A table as a caller reads it: the committed files under the table's declaration. */

import { join } from "node:path";
import { literal, parseColumns, quote, sqlType, type Column } from "./column-types.js";
import { own } from "./json.js";
import type { Declaration, Manifest } from "./manifest.js";
import { ENGINE_COLUMNS, quietTable, type Store, type StoredTable } from "./store.js";

export interface Relation extends StoredTable {
  declaration: Declaration;
}

/** Every table of the store as it stands now, by name, whoever may read it. */
export function loadRelations(store: Store, manifest: Manifest): Relation[] {
  // spec: read.register.quiet-table
  const quiet = Object.keys(manifest.tables).map(quietTable);
  const tables = new Map([...quiet, ...store.catalog()].map((table) => [table.name, table]));
  return [...tables.keys()].sort().map((name) => {
    const table = tables.get(name)!;
    const declaration = own(manifest.tables, name) ?? {};
    const awaited = parseColumns(declaration.columns).filter(
      (declared) => !table.columns.some((landed) => landed.name === declared.name),
    );
    // spec: store.reconcile.no-invented-column
    const columns = [...table.columns, ...awaited, ...ENGINE_COLUMNS];
    return { ...table, columns, declaration };
  });
}

/** The body of a relation's view. */
export function viewSql(relation: Relation, root: string): string {
  const { columns, files, declaration } = relation;
  if (files.length === 0) {
    const nulls = columns.map(({ name, type }) => `NULL::${sqlType(type)} AS ${quote(name)}`);
    return `SELECT ${nulls} WHERE false`;
  }
  // spec: store.declare.unkeyed-union
  let sql = scan(
    files.map((file) => join(root, file)),
    columns,
  );
  // spec: store.declare.replace-frontier
  if (declaration.write_mode === "replace") {
    sql += " QUALIFY rank() OVER (ORDER BY _ingested_at DESC, _run_id DESC) = 1";
  }
  return declaration.primary_key?.length ? oneRowForEachKey(sql, declaration) : sql;
}

function scan(paths: string[], columns: Column[]): string {
  // Bytes are stored as text, so they are read as text and then cast.
  const stored = columns.map(
    ({ name, type }) => `${quote(name)}: ${literal(sqlType(type, "TEXT"))}`,
  );
  const casts = columns.map(
    ({ name, type }) => `${quote(name)}::${sqlType(type)} AS ${quote(name)}`,
  );
  // Every file is read under the merged schema, which is all that promotion takes.
  // spec: store.reconcile.union-by-name, read.respond.paths-stay-inside
  return `SELECT ${casts}
          FROM read_ndjson([${paths.map(literal)}], columns = {${stored}}, hive_partitioning = false)`;
}

function oneRowForEachKey(sql: string, declaration: Declaration): string {
  const { primary_key = [], valid_time, order_by } = declaration;
  // spec: store.fold.valid-time-line
  const key = valid_time ? [...primary_key, valid_time.from] : primary_key;
  // spec: store.declare.order-by-default
  const ranking = [...(order_by ? [order_by] : []), "_ingested_at", "_run_id", "_row_seq"];
  const order = ranking.map((column) => `${quote(column)} DESC NULLS LAST`);
  // spec: store.declare.dedup-view
  return `SELECT * FROM (${sql})
          QUALIFY row_number() OVER (PARTITION BY ${key.map(quote)} ORDER BY ${order}) = 1`;
}
