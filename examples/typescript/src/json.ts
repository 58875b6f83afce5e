/**
 * JSON that keeps integers exact. `JSON.parse` rounds past 53 bits and cannot tell `2` from `2.0`,
 * and the contract needs both. Here every integer is a bigint, and every other number a number.
 */

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = { [member: string]: Json };

// Commas and colons are skipped: they carry nothing once the text is known to be valid.
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s"[\]{},:]+/g;

export function parseJson(text: string): Json {
  JSON.parse(text); // The platform judges the syntax, so that the code below need not.
  const tokens = text.matchAll(TOKEN);
  const next = (): string => tokens.next().value![0];

  function read(token: string): Json {
    if (token === "[") {
      const items: Json[] = [];
      for (let item = next(); item !== "]"; item = next()) items.push(read(item));
      return items;
    }
    if (token === "{") {
      const members: [string, Json][] = [];
      for (let name = next(); name !== "}"; name = next()) {
        members.push([JSON.parse(name), read(next())]);
      }
      return Object.fromEntries(members);
    }
    return /^-?\d+$/.test(token) ? BigInt(token) : JSON.parse(token);
  }
  return read(next());
}

/** Compact JSON on one line. Members that are undefined are left out. */
export function writeJson(value: unknown): string {
  if (typeof value === "bigint") return value.toString();
  if (Object.is(value, -0)) return "-0.0";
  if (Array.isArray(value)) return `[${value.map(writeJson).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value)
    .filter(([, member]) => member !== undefined)
    .map(([name, member]) => `${JSON.stringify(name)}:${writeJson(member)}`);
  return `{${members.join(",")}}`;
}

export function byteSize(value: unknown): number {
  return Buffer.byteLength(writeJson(value));
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Looks up a name that someone else chose, which might be `constructor`. */
export function own<Value>(record: Record<string, Value> | undefined, name: string) {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}
