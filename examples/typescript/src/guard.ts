/** Decides from the engine's parse tree whether a statement may run, and what it touches. */

import type { Engine } from "./engine.js";
import { isObject, type Json, type JsonObject } from "./json.js";
import { Refusal, unknownRelation } from "./refusal.js";
import type { Relation } from "./relations.js";

const LONGEST_STATEMENT = 1024 * 1024;
const READING_NODES = ["SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"];
const SYSTEM_SCHEMA = /^(information_schema|pg_catalog|system|temp)$/i;
const SYSTEM_NAME = /^(duckdb_.*|pg_.*|information_schema|sqlite_(temp_)?(master|schema))$/i;
const DISCLOSING_FUNCTION =
  /^(current_setting|getvariable|getenv|get_block_size|stats|json_serialize_plan|write_log|pg_get_\w+)$/i;

export interface Admitted {
  relations: Relation[];
  /** The names of the placeholders. The engine numbers each `?` as if it were `$1`, `$2`, ... */
  placeholders: Set<string>;
}

interface Parse {
  error_message?: string;
  statements?: JsonObject[];
}

export async function admitStatement(engine: Engine, sql: string, held: Relation[]) {
  // The engine stops reading at a NUL, and what it never read cannot have been judged.
  // spec: read.guard.statement-size
  if (sql.length > LONGEST_STATEMENT || sql.includes("\0")) {
    throw new Refusal("StatementNotReadOnly", "the text is too long, or holds a NUL");
  }
  // spec: read.guard.engine-own-parse
  const { statements, error_message: fault } = (await engine.parse(sql)) as Parse;
  if (fault?.startsWith("Mixing named and positional")) {
    throw new Refusal("QueryParameterRejected", fault);
  }
  // The engine gives a tree for a SELECT and for nothing else.
  // spec: read.guard.single-read-only-statement, authority.resist.read-only-face
  if (statements?.length !== 1) {
    throw new Refusal("StatementNotReadOnly", fault ?? "exactly one SELECT is admitted");
  }
  const walk = new Walk(held);
  walk.visit(statements, []);
  return walk as Admitted;
}

/**
 * The tree does not tell `?` from `$1`. So each is respelt and the text parsed again: the
 * placeholders change only if one of them was code, and not part of a literal or a comment.
 */
export async function hasQuestionMark(engine: Engine, sql: string): Promise<boolean> {
  if (!sql.includes("?")) return false;
  const placeholders = async (text: string) =>
    JSON.stringify(((await engine.parse(text)) as Parse).statements?.[0]?.named_param_map);
  return (await placeholders(sql)) !== (await placeholders(sql.replaceAll("?", " $unnamed ")));
}

/** The engine ignores the case of ASCII letters in a name, and of no others. */
export function foldCase(name: unknown): string {
  return String(name).replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

class Walk implements Admitted {
  relations: Relation[] = [];
  placeholders = new Set<string>();

  constructor(private readonly held: Relation[]) {}

  /** Enters every member, known or not. `scope` names the common table expressions in sight. */
  // spec: read.guard.whole-tree-walk, read.guard.honest-select, read.register.join-route
  visit(node: Json | undefined, scope: string[]): void {
    if (Array.isArray(node)) return node.forEach((item) => this.visit(item, scope));
    if (!isObject(node)) return;
    const { cte_map: expressions, ...members } = node;
    // Each expression is walked before its own name, or a later one, comes into sight.
    for (const { key, value } of (isObject(expressions) ? expressions.map : []) as JsonObject[]) {
      this.visit(value, scope);
      scope = [...scope, foldCase(key)];
    }
    this.check(node, scope);
    for (const [name, member] of Object.entries(members)) {
      const recursive = node.type === "RECURSIVE_CTE_NODE" && name === "right";
      this.visit(member, recursive ? [...scope, foldCase(node.cte_name)] : scope);
    }
  }

  private check(node: JsonObject, scope: string[]): void {
    // From version 2 the engine parses a write inside a common table expression as a query node.
    // spec: read.guard.single-read-only-statement
    if (
      typeof node.type === "string" &&
      /_NODE$/.test(node.type) &&
      !READING_NODES.includes(node.type)
    ) {
      throw new Refusal("StatementNotReadOnly", "the statement holds something other than a query");
    }
    switch (node.type) {
      case "BASE_TABLE":
        return this.checkTable(node, scope);
      // spec: read.guard.table-function
      case "TABLE_FUNCTION":
        throw new Refusal(
          "TableFunctionRefused",
          `\`${(node.function as JsonObject).function_name}\``,
        );
      // spec: read.guard.catalogue-statements
      case "SHOW_REF":
        throw new Refusal("StatementNotReadOnly", "use `context.describe` to learn about tables");
      case "FUNCTION":
        // spec: read.guard.no-disclosing-function
        if (DISCLOSING_FUNCTION.test(String(node.function_name))) {
          throw new Refusal("TableFunctionRefused", `\`${node.function_name}\``);
        }
        return;
      case "VALUE_PARAMETER":
        this.placeholders.add(foldCase(node.identifier));
    }
  }

  private checkTable(node: JsonObject, scope: string[]): void {
    const name = String(node.table_name);
    const qualifiers = [node.catalog_name, node.schema_name].filter(Boolean).map(String);
    if (qualifiers.length > 0) {
      const whole = [...qualifiers, name].join(".");
      const system = qualifiers.some((qualifier) => SYSTEM_SCHEMA.test(qualifier));
      throw system ? new Refusal("TableFunctionRefused", `\`${whole}\``) : unknownRelation(whole);
    }
    if (scope.includes(foldCase(name))) return;
    const relation =
      this.held.find((held) => held.name === name) ??
      this.held.find((held) => foldCase(held.name) === foldCase(name));
    // spec: read.guard.relation-allowlist
    if (!relation) {
      if (SYSTEM_NAME.test(name)) throw new Refusal("TableFunctionRefused", `\`${name}\``);
      throw unknownRelation(name);
    }
    if (!this.relations.includes(relation)) this.relations.push(relation);
  }
}
