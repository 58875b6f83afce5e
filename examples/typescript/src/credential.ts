/** Credentials: claims as JSON, then a dot, then their HMAC under the store's own key. */

import { createHmac, timingSafeEqual } from "node:crypto";
import type { Limits } from "./manifest.js";
import { Refusal } from "./refusal.js";

// spec: authority.grant.fields
export interface Grant extends Limits {
  actions: string[];
  tables: string[];
  templates?: string[];
}

export interface Claims {
  zone: string;
  grant: Grant;
  /** Milliseconds since 1970. */
  expires: number;
}

/** Every table here has the default allow-set, and a credential is issued only inside it. */
export const ALLOWED_ZONES = ["local:device", "on-prem:*"];

function seal(body: string, key: Buffer): string {
  return `${body}.${createHmac("sha256", key).update(body).digest("base64url")}`;
}

export function issue(claims: Claims, key: Buffer): string {
  return seal(Buffer.from(JSON.stringify(claims)).toString("base64url"), key);
}

export function admit(credential: string, key: Buffer): Claims {
  const [body = ""] = credential.split(".");
  // Comparing the text, not the decoded bytes, leaves no second spelling of a credential.
  const [given, expected] = [Buffer.from(credential), Buffer.from(seal(body, key))];
  // spec: authority.verify.bad-signature, authority.issue.one-credential
  if (given.length !== expected.length || !timingSafeEqual(given, expected)) {
    throw new Refusal("SignatureInvalid", "this store did not sign the credential");
  }
  const claims: Claims = JSON.parse(Buffer.from(body, "base64url").toString());
  checkExpiry(claims);
  return claims;
}

export function checkExpiry(claims: Claims): void {
  // spec: authority.verify.expired
  if (Date.now() >= claims.expires) {
    throw new Refusal("AuthorityExpired", `at ${new Date(claims.expires).toISOString()}`);
  }
}

export function matches(pattern: string, name: string): boolean {
  // spec: authority.grant.pattern-forms, authority.grant.star
  return pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
}

export function mayRead(grant: Grant): boolean {
  // spec: authority.grant.actions, authority.grant.aggregate
  return grant.actions.includes("read");
}

export function namesTemplate(grant: Grant, id: string): boolean {
  // spec: authority.grant.template-allowlist
  return (grant.templates ?? []).some((allowed) => allowed === "*" || allowed === id);
}
