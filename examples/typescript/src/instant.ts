/** RFC 3339 instants, as landed rows and bound parameters give them. */

const INSTANT =
  /^(\d{4}-\d\d-\d\d)T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$/i;

function isDate(text: string): boolean {
  // `Date` rolls 30 February over into March, which the round trip reveals.
  return new Date(text).toJSON()?.slice(0, 10) === text;
}

export function isInstant(value: unknown): value is string {
  return typeof value === "string" && isDate(INSTANT.exec(value)?.[1] ?? "");
}

/** Microseconds since 1970, which is as fine as the engine's instants go. */
export function microseconds(instant: string): bigint {
  const fraction = /\.(\d+)/.exec(instant)?.[1] ?? "";
  const whole = Date.parse(instant.replace(/\.\d+/, "").toUpperCase());
  return BigInt(whole) * 1000n + BigInt(fraction.padEnd(6, "0").slice(0, 6));
}
