/** Which ceiling applies, and how rows are cut to it. */

import type { Rows } from "./engine.js";
import { byteSize } from "./json.js";
import type { Limits } from "./manifest.js";
import { Refusal } from "./refusal.js";

export interface Ceiling {
  ceiling: number;
  source: string;
}

export interface Ceilings {
  rows: Ceiling;
  duration?: Ceiling;
  bytes?: Ceiling;
}

export const FACE_ROWS: Ceiling = { ceiling: 10_000, source: "face" };

export function leastCeilings(grant: Limits, tables: Limits[], request: Limits, template: Limits) {
  // Among equal ceilings the earlier source wins, because the sort below is stable.
  // spec: read.respond.truncation-tie
  const sources: [string, Limits][] = [
    ["grant", grant],
    ...tables.map((table): [string, Limits] => ["table", table]),
    ["request", request],
    ["template", template],
    // spec: read.respond.face-ceiling
    [FACE_ROWS.source, { max_rows: FACE_ROWS.ceiling }],
  ];
  const least = (key: keyof Limits): Ceiling | undefined =>
    sources
      .flatMap(([source, { [key]: ceiling }]) => (ceiling === undefined ? [] : { ceiling, source }))
      .sort((one, other) => one.ceiling - other.ceiling)[0];
  return {
    // spec: authority.grant.row-ceiling
    rows: least("max_rows")!,
    // spec: authority.grant.duration-ceiling
    duration: least("max_duration_ms"),
    // spec: authority.grant.byte-ceiling
    bytes: least("max_response_bytes"),
  };
}

/**
 * Builds the projection from rows fetched to one past the row ceiling. `blocks` gives the other
 * blocks for a number of rows, because they count against the byte ceiling too.
 */
export function project(fetched: Rows, ceilings: Ceilings, blocks: (count: number) => object) {
  const { columns, rows } = fetched;
  // spec: read.respond.one-projection, read.respond.type-is-the-cell, read.respond.one-response-shape
  const projection = (count: number, by?: "rows" | "bytes") => ({
    columns,
    // spec: read.respond.zero-rows-is-success
    rows: rows.slice(0, count),
    truncated: by !== undefined,
    // spec: read.respond.truncation-cause
    "contextful.truncation": by && { by, ...ceilings[by] },
    ...blocks(count),
  });
  const fits = (payload: object) => !ceilings.bytes || byteSize(payload) <= ceilings.bytes.ceiling;

  // spec: read.respond.truncation-is-exact
  const cause = rows.length > ceilings.rows.ceiling ? "rows" : undefined;
  // The extra row is measured too: if it would not have fitted, the cut is by bytes.
  // spec: read.respond.truncation-tie
  if (fits(projection(rows.length, cause))) {
    return projection(Math.min(rows.length, ceilings.rows.ceiling), cause);
  }

  let [fitting, excessive] = [0, rows.length];
  while (excessive - fitting > 1) {
    const middle = Math.floor((fitting + excessive) / 2);
    if (fits(projection(middle, "bytes"))) fitting = middle;
    else excessive = middle;
  }
  // spec: read.respond.byte-ceiling
  if (fitting === 0) throw tooLarge(ceilings.bytes!);
  return projection(fitting, "bytes");
}

/** For a payload that has no rows to drop. */
export function whole(payload: object, { bytes }: Ceilings): object {
  if (bytes && byteSize(payload) > bytes.ceiling) throw tooLarge(bytes);
  return payload;
}

function tooLarge({ source, ceiling }: Ceiling): Refusal {
  return new Refusal("ReadResponseTooLarge", `the ${source} ceiling is ${ceiling} bytes`);
}
