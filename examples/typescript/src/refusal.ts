/** A failure that the contract names, and its form on the wire. */

import { byteSize } from "./json.js";

const LARGEST_BYTES = 512;

export class Refusal extends Error {
  constructor(
    readonly identifier: string,
    detail: string,
  ) {
    super(`${identifier}: ${detail}`);
  }

  // spec: read.protocol.typed-refusal
  payload() {
    const { identifier } = this;
    const unknown = identifier === "EnforceUnknownRelation";
    const snakeCase = identifier.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
    const code = unknown ? "unknown_relation" : snakeCase;
    const error = { identifier, code, http: unknown ? 404 : 400, message: this.message };
    // Cutting by code point never leaves half of a surrogate pair.
    const characters = Array.from(this.message.slice(0, LARGEST_BYTES));
    // spec: authority.refuse.payload
    while (byteSize({ error }) > LARGEST_BYTES) {
      characters.pop();
      error.message = characters.join("");
    }
    return { error };
  }
}

/** One wording serves a missing table and an ungranted one, so that neither can be told apart. */
export function unknownRelation(name: string): Refusal {
  // spec: read.guard.unregistered-relation, authority.refuse.ungranted-table
  return new Refusal("EnforceUnknownRelation", `\`${name}\` is no relation of this session`);
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
