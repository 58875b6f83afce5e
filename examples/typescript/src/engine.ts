/** DuckDB, locked down, with a connection of its own for each statement. */

import { join, sep } from "node:path";
import { DuckDBInstance, ResultReturnType, type DuckDBConnection } from "@duckdb/node-api";
import type { Ceiling } from "./ceilings.js";
import { encodeCell } from "./cells.js";
import { literal, quote } from "./column-types.js";
import type { Json } from "./json.js";
import type { Binding } from "./parameters.js";
import { reasonOf, Refusal } from "./refusal.js";
import { viewSql, type Relation } from "./relations.js";

// An interrupt that arrives between two engine calls is lost, so it is repeated.
const INTERRUPT_EVERY_MILLISECONDS = 10;

export interface Statement {
  sql: string;
  relations: Relation[];
  bindings?: Map<string, Binding>;
}

export interface Rows {
  columns: string[];
  rows: Json[][];
}

export class Engine {
  private constructor(
    private readonly instance: DuckDBInstance,
    private readonly root: string,
  ) {}

  static async open(root: string): Promise<Engine> {
    const instance = await DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      autoload_known_extensions: "false",
      // spec: read.register.reads-write-nothing
      temp_directory: "",
    });
    const engine = new Engine(instance, root);
    // Behind the guard stands a second wall: the engine can reach data files and nothing else.
    await engine.connected((connection) =>
      connection.run(`
        SET GLOBAL TimeZone = 'UTC';
        SET GLOBAL Calendar = 'gregorian';
        SET allowed_directories = [${literal(join(root, "data") + sep)}];
        SET enable_external_access = false;
        SET lock_configuration = true`),
    );
    return engine;
  }

  /** The engine's own parse of `sql`, as JSON. Nothing is run. */
  parse(sql: string): Promise<unknown> {
    return this.connected(async (connection) => {
      const reader = await connection.runAndReadAll("SELECT json_serialize_sql($1::VARCHAR)", [
        sql,
      ]);
      // A constant such as 1e999 is written as a bare word that JSON lacks.
      const tree = String(reader.value(0, 0)).replace(/"value":-?(Infinity|NaN)/g, '"value":null');
      return JSON.parse(tree);
    });
  }

  /** Gives the first `count` rows, unless the deadline passes or the caller cancels. */
  run(statement: Statement, count: number, deadline: Ceiling | undefined, cancelled: AbortSignal) {
    // spec: read.respond.deadline-is-per-statement
    return this.connected(async (connection) => {
      const started = performance.now();
      const elapsed = () => performance.now() - started;
      const overdue = () => deadline !== undefined && elapsed() >= deadline.ceiling;
      const watch = setInterval(() => {
        // spec: read.respond.duration-ceiling, read.protocol.cancellation
        if (overdue() || cancelled.aborted) connection.interrupt();
      }, INTERRUPT_EVERY_MILLISECONDS);
      const [outcome] = await Promise.allSettled([this.fetch(connection, statement, count)]);
      clearInterval(watch);
      if (deadline && overdue()) {
        const ceiling = `the ${deadline.source} ceiling of ${deadline.ceiling} ms`;
        throw new Refusal(
          "ReadDurationExceeded",
          `${ceiling}; ${Math.round(elapsed())} ms elapsed`,
        );
      }
      if (outcome.status === "fulfilled") return outcome.value;
      // spec: read.protocol.engine-error, read.guard.errors-name-no-internals
      throw new Error(`the SQL engine: ${reasonOf(outcome.reason).replaceAll(this.root, "")}`);
    });
  }

  private async fetch(connection: DuckDBConnection, statement: Statement, count: number) {
    // Only the admitted relations exist on this connection, and they end with it.
    for (const relation of statement.relations) {
      const body = viewSql(relation, this.root);
      // spec: read.register.connection-views, read.register.bare-name, read.cache.session-pool
      await connection.run(`CREATE TEMPORARY VIEW ${quote(relation.name)} AS ${body}`);
    }
    const prepared = await connection.prepare(statement.sql);
    for (const [name, { value, type }] of statement.bindings ?? []) {
      prepared.bindValue(prepared.parameterIndex(name), value, type);
    }
    // Streaming stops the fetch at the ceiling, and leaves the statement as the caller wrote it.
    // spec: read.respond.row-ceiling
    const result = await prepared.stream();
    // spec: read.respond.repeated-column-names
    const fetched: Rows = { columns: result.columnNames(), rows: [] };
    for await (const chunk of result.yieldRows()) {
      const wanted = chunk.slice(0, count - fetched.rows.length);
      fetched.rows.push(...wanted.map((row) => row.map(encodeCell)));
      if (fetched.rows.length === count) break;
    }
    // A stream that fails part way just ends, and only an unstreamed run gives the reason.
    if (result.returnType === ResultReturnType.INVALID) {
      await prepared.run();
      throw new Error("the statement failed after its first rows");
    }
    return fetched;
  }

  private async connected<Result>(work: (connection: DuckDBConnection) => Promise<Result>) {
    const connection = await this.instance.connect();
    try {
      return await work(connection);
    } finally {
      connection.closeSync();
    }
  }
}
