/**
 * The store on disk. A data file is JSON Lines and never changes. One catalog names the files that
 * count and is replaced by a rename, so a reader sees a whole commit or none, and takes no lock.
 * There is one writer at a time: the provisioner, which runs its steps in order.
 */

import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { prepareBatch } from "./batch.js";
import { parseColumns, type Column } from "./column-types.js";
import { own, writeJson, type JsonObject } from "./json.js";
import type { Manifest } from "./manifest.js";

export interface StoredTable {
  name: string;
  columns: Column[];
  commits: number;
  /** The files that a read uses, relative to the root: any snapshot, and the runs outside it. */
  files: string[];
}

export interface Landing {
  table: string;
  run: string;
  at: string;
  site: string;
  types?: Record<string, string>;
  rows: JsonObject[];
}

export const ENGINE_COLUMNS = parseColumns({
  _ingested_at: "timestamp",
  _run_id: "utf8",
  _row_seq: "int64",
  _commit_seq: "int64",
  _site_id: "utf8",
});

export class Store {
  constructor(readonly root: string) {}

  key(): Buffer {
    return readFileSync(join(this.root, "issuer.key"));
  }

  manifest(): Manifest {
    return JSON.parse(this.read("manifest.json"));
  }

  catalog(): StoredTable[] {
    return JSON.parse(this.read("catalog.json"));
  }

  declare(manifest: Manifest): void {
    if (!existsSync(join(this.root, "catalog.json"))) {
      this.write("issuer.key", randomBytes(32));
      this.write("catalog.json", "[]");
    }
    this.write("manifest.json", JSON.stringify(manifest));
  }

  land({ table: name, run, at, site, types, rows }: Landing): void {
    const table = this.table(name);
    const declared = own(this.manifest().tables, name)?.columns;
    const typed = [...parseColumns(types), ...parseColumns(declared)];
    const batch = prepareBatch(rows, typed, table.columns);
    // spec: store.reserve.commit-seq
    const commits = table.commits + 1;
    // spec: store.reserve.injected
    const stamps = { _ingested_at: at, _run_id: run, _site_id: site, _commit_seq: commits };
    // spec: store.reserve.row-seq
    const lines = batch.rows.map((row, index) => writeJson({ ...row, ...stamps, _row_seq: index }));
    const files = [...table.files];
    // spec: store.declare.empty-run
    if (lines.length > 0) {
      files.push(dataPath(name, "run", commits));
      this.write(files.at(-1)!, `${lines.join("\n")}\n`);
    }
    this.commit({ name, columns: batch.columns, commits, files });
  }

  /** Superseded rows are kept, so no answer can change, even under a later declaration. */
  fold(name: string): void {
    const table = this.table(name);
    if (table.files.length === 0) return;
    const snapshot = dataPath(name, "snapshot", table.commits);
    // spec: store.fold.pass, store.fold.valid-time-line, store.reconcile.fold-never-narrows
    this.write(snapshot, table.files.map((file) => this.read(file)).join(""));
    // The absorbed files stay on disk for the statements that began with them.
    // spec: store.fold.includes-runs, store.fold.non-blocking
    this.commit({ ...table, files: [snapshot] });
  }

  private table(name: string): StoredTable {
    return this.catalog().find((table) => table.name === name) ?? quietTable(name);
  }

  private commit(table: StoredTable): void {
    const others = this.catalog().filter(({ name }) => name !== table.name);
    // spec: store.reserve.commit-order
    this.write("catalog.json", JSON.stringify([...others, table]));
  }

  private read(path: string): string {
    return readFileSync(join(this.root, path), "utf8");
  }

  private write(path: string, content: string | Buffer): void {
    const target = join(this.root, path);
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(`${target}.partial`, content, { mode: 0o600 });
    renameSync(`${target}.partial`, target);
  }
}

export function quietTable(name: string): StoredTable {
  return { name, columns: [], commits: 0, files: [] };
}

export function dataPath(table: string, kind: "run" | "snapshot", commit: number): string {
  // Escaping keeps a name inside one folder, and keeps the engine from reading it as a glob.
  const escape = (character: string) => `%${character.charCodeAt(0).toString(16)}`;
  return `data/${encodeURIComponent(table).replace(/[.*]/g, escape)}/${kind}-${commit}.jsonl`;
}
