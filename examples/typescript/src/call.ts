/** One tool call: the caller's view of the store as it stands, and the arguments all tools share. */

import { leastCeilings, project, type Ceilings } from "./ceilings.js";
import { matches, mayRead, type Claims } from "./credential.js";
import type { Engine, Statement } from "./engine.js";
import type { JsonObject } from "./json.js";
import type { Limits, Manifest } from "./manifest.js";
import { loadRelations, type Relation } from "./relations.js";
import type { Store } from "./store.js";

/** What lasts as long as the server does. */
export interface Session {
  store: Store;
  manifest: Manifest;
  claims: Claims;
  engine: Engine;
}

export class Call {
  /** Every table that a granted template may read. */
  readonly readable: Relation[];
  /** The tables that the caller may name. */
  readonly granted: Relation[];
  private readonly started = performance.now();

  constructor(
    readonly session: Session,
    readonly given: JsonObject,
    private readonly cancelled: AbortSignal,
  ) {
    const { grant } = session.claims;
    // Nothing is kept between calls, so nothing can go stale.
    // spec: read.cache.change-misses
    this.readable = mayRead(grant) ? loadRelations(session.store, session.manifest) : [];
    // spec: authority.filter-rows.default-deny
    this.granted = this.readable.filter(({ name }) =>
      grant.tables.some((pattern) => matches(pattern, name)),
    );
  }

  ceilings(touched: Relation[], template: Limits = {}): Ceilings {
    const count = (name: string) => (name in this.given ? Number(this.given[name]) : undefined);
    const request = {
      max_rows: count("limit"),
      max_duration_ms: count("max_duration_ms"),
      max_response_bytes: count("max_response_bytes"),
    };
    // spec: read.register.advertised-is-enforced
    const tables = touched.map(({ declaration }) => declaration.policy?.limits ?? {});
    return leastCeilings(this.session.claims.grant, tables, request, template);
  }

  run(statement: Statement, count: number, { duration }: Ceilings) {
    return this.session.engine.run(statement, count, duration, this.cancelled);
  }

  /** Runs a statement under all its ceilings, and gives the projection. */
  async read(statement: Statement, options: { template?: Limits; parameters?: JsonObject } = {}) {
    const ceilings = this.ceilings(statement.relations, options.template);
    const limit = ceilings.rows.ceiling;
    const fetched = await this.run(statement, limit + 1, ceilings);
    const details = { sql: statement.sql, limit, parameters: options.parameters };
    return project(fetched, ceilings, this.internals(details));
  }

  /** The clock is read once, so that the block keeps its size while rows are being fitted. */
  internals(details: { sql?: string; limit: number | null; parameters?: JsonObject }) {
    const elapsed_ms = Math.round(performance.now() - this.started);
    // spec: read.respond.internals-opt-in
    return (row_count: number) =>
      this.given.internals
        ? { "contextful.internals": { ...details, engine: "duckdb", row_count, elapsed_ms } }
        : {};
  }
}
