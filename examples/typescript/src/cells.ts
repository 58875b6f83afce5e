/** How each SQL value becomes JSON. */

import * as duckdb from "@duckdb/node-api";
import { writeJson, type Json } from "./json.js";

const WIDEST_NUMERIC_DECIMAL = 15;
const SECONDS_IN_DAY = 86_400n;
// The Gregorian calendar repeats every 400 years.
const DAYS_IN_CYCLE = 146_097n;

// spec: read.respond.cell-encoding
export function encodeCell(value: duckdb.DuckDBValue): Json {
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  // The client gives a bigint for each type wider than 32 bits, however small the value.
  // spec: read.respond.wide-number-shape
  if (typeof value === "bigint") return value.toString();
  if (typeof value === "number") {
    if (Number.isFinite(value)) return value;
    return Number.isNaN(value) ? "NaN" : value > 0 ? "inf" : "-inf";
  }
  if (value instanceof duckdb.DuckDBDecimalValue) {
    return value.width <= WIDEST_NUMERIC_DECIMAL ? Number(value.toString()) : value.toString();
  }
  // spec: read.respond.bytes-and-vectors
  if (value instanceof duckdb.DuckDBBlobValue) return Buffer.from(value.bytes).toString("base64");
  // spec: read.respond.nested-values
  if (value instanceof duckdb.DuckDBListValue || value instanceof duckdb.DuckDBArrayValue) {
    return value.items.map(encodeCell);
  }
  if (value instanceof duckdb.DuckDBStructValue) {
    const fields = Object.entries(value.entries);
    return Object.fromEntries(fields.map(([name, field]) => [name, encodeCell(field)]));
  }
  if (value instanceof duckdb.DuckDBMapValue) {
    return Object.fromEntries(
      value.entries.map((entry) => [text(entry.key), encodeCell(entry.value)]),
    );
  }
  if (value instanceof duckdb.DuckDBUnionValue)
    return value.value === null ? null : text(value.value);
  return encodeTemporal(value) ?? value.toString();
}

function text(value: duckdb.DuckDBValue): string {
  const cell = encodeCell(value);
  return typeof cell === "string" ? cell : writeJson(cell);
}

function encodeTemporal(value: object): string | undefined {
  // spec: read.respond.exact-instants
  if ("isFinite" in value && !value.isFinite) return infinity(value);
  if (value instanceof duckdb.DuckDBDateValue) return date(BigInt(value.days));
  if (value instanceof duckdb.DuckDBTimeValue) return time(value.micros, 6);
  if (value instanceof duckdb.DuckDBTimestampSecondsValue) return instant(value.seconds, 0);
  if (value instanceof duckdb.DuckDBTimestampMillisecondsValue)
    return instant(value.millis * 1000n, 6);
  if (value instanceof duckdb.DuckDBTimestampNanosecondsValue) return instant(value.nanos, 9);
  if (value instanceof duckdb.DuckDBTimestampValue) return instant(value.micros, 6);
  if (value instanceof duckdb.DuckDBTimestampTZValue) return instant(value.micros, 6);
  if (value instanceof duckdb.DuckDBIntervalValue) return duration(value);
  return undefined;
}

/** Each temporal value holds one count from 1970, whose sign says which infinity it is. */
function infinity(value: object): string {
  return Object.values(value).some((count) => count < 0) ? "-infinity" : "infinity";
}

function floorDivide(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor - (dividend % divisor < 0n ? 1n : 0n);
}

function date(days: bigint): string {
  // `Date` spans fewer years than the engine does, so whole cycles are counted apart.
  const cycles = floorDivide(days, DAYS_IN_CYCLE);
  const within = new Date(Number((days - cycles * DAYS_IN_CYCLE) * SECONDS_IN_DAY) * 1000);
  const year = within.getUTCFullYear() + 400 * Number(cycles);
  const sign = year < 0 ? "-" : year > 9999 ? "+" : "";
  return sign + String(Math.abs(year)).padStart(4, "0") + within.toISOString().slice(4, 10);
}

/** `digits` is the number of decimal places in one tick: 6 for microseconds. */
function time(ticks: bigint, digits: number): string {
  const unit = 10n ** BigInt(digits);
  const [seconds, fraction] = [ticks / unit, ticks % unit];
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n];
  const clock = parts.map((part) => String(part).padStart(2, "0")).join(":");
  return fraction ? `${clock}.${String(fraction).padStart(digits, "0")}` : clock;
}

function instant(ticks: bigint, digits: number): string {
  const day = SECONDS_IN_DAY * 10n ** BigInt(digits);
  const days = floorDivide(ticks, day);
  return `${date(days)}T${time(ticks - days * day, digits)}Z`;
}

function duration({ months, days, micros }: duckdb.DuckDBIntervalValue): string {
  const calendar = (months ? `${months}M` : "") + (days ? `${days}D` : "");
  if (calendar && !micros) return `P${calendar}`;
  const seconds = new duckdb.DuckDBDecimalValue(micros, 38, 6).toString().replace(/\.?0*$/, "");
  return `P${calendar}T${seconds}S`;
}
