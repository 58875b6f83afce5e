/** The tools that answer with rows. */

import type { Call } from "./call.js";
import { FACE_ROWS, project } from "./ceilings.js";
import { quote } from "./column-types.js";
import { namesTemplate } from "./credential.js";
import { admitStatement, hasQuestionMark } from "./guard.js";
import type { JsonObject } from "./json.js";
import { bindArguments, bindParameters } from "./parameters.js";
import { Refusal } from "./refusal.js";
import { dataPath } from "./store.js";

export async function query(call: Call): Promise<object> {
  const { sql, parameters = {} } = call.given as { sql: string; parameters?: JsonObject };
  const admitted = await admitStatement(call.session.engine, sql, call.granted);
  if (await hasQuestionMark(call.session.engine, sql)) {
    throw new Refusal("QueryParameterRejected", "`?` has no name; write `$name` or `$1`");
  }
  const bindings = bindParameters(admitted, parameters);
  // spec: read.respond.query-internals-parameters
  return call.read({ sql, relations: admitted.relations, bindings }, { parameters });
}

export async function executeTemplate(call: Call): Promise<object> {
  const { id, arguments: values = {} } = call.given as { id: string; arguments?: JsonObject };
  const { manifest, claims, engine } = call.session;
  const template = manifest.query_templates?.find((declared) => declared.id === id);
  // spec: authority.grant.template-not-allowed
  if (!template || !namesTemplate(claims.grant, id)) {
    throw new Refusal("GrantTemplateNotAllowed", `\`${id}\``);
  }
  // A template needs no guard, but the same walk finds the tables whose ceilings apply to it.
  // spec: authority.grant.template-tables
  const admitted = await admitStatement(engine, template.sql, call.readable);
  const bindings = bindArguments(admitted, template, values);
  return call.read({ sql: template.sql, relations: admitted.relations, bindings }, { template });
}

export function listFiles(call: Call): object {
  // spec: read.register.file-listing, read.register.duration-no-statement
  const rows = call.granted.flatMap(({ name, files }) => files.map((path) => [name, path]));
  const fetched = { columns: ["table", "path"], rows: rows.slice(0, FACE_ROWS.ceiling + 1) };
  const ceilings = { ...call.ceilings([]), rows: FACE_ROWS };
  return project(fetched, ceilings, call.internals({ limit: FACE_ROWS.ceiling }));
}

export function previewFile(call: Call): Promise<object> {
  const path = String(call.given.path);
  const commit = Number(/\/run-(\d+)\.jsonl$/.exec(path)?.[1]);
  // The path is only ever compared with the catalog's; the file itself is not opened.
  // spec: read.register.file-preview-target
  const relation = call.granted.find(
    ({ name, files }) => files.includes(path) && path === dataPath(name, "run", commit),
  );
  if (!relation) throw new Refusal("FilePreviewNotATable", "the path is no listed file of a run");
  const sql = `SELECT * FROM ${quote(relation.name)} WHERE _commit_seq = ${commit} ORDER BY _row_seq`;
  return call.read({ sql, relations: [relation] });
}
