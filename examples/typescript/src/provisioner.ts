/** The kit's way into the store: one step for each line of standard input. See docs/driver.md. */

import { fileURLToPath } from "node:url";
import { ALLOWED_ZONES, issue, matches, type Grant } from "./credential.js";
import { own, parseJson, type JsonObject } from "./json.js";
import { inputLines } from "./lines.js";
import { checkManifest, LIMIT_KEYS, refuseOtherKeys, type Manifest } from "./manifest.js";
import { reasonOf } from "./refusal.js";
import { Store, type Landing } from "./store.js";

/** The members of all the steps; each step reads only its own. */
interface Request extends Landing {
  step: string;
  world: string;
  tables: Manifest["tables"];
  declarations?: Omit<Manifest, "tables">;
  subject: { zone?: string; incognito?: boolean };
  grants: [Grant];
  lifetime_seconds: number;
  age_seconds?: number;
  audience?: string;
  holder?: string;
  owner?: boolean;
  credential: string;
}

const STEPS: Record<string, (request: Request, store: Store) => object | void> = {
  declare({ tables, declarations }, store) {
    const manifest = { ...declarations, tables };
    checkManifest(manifest);
    store.declare(manifest);
  },

  land: (request, store) => store.land(request),

  fold: ({ table }, store) => store.fold(table),

  credential(request, store) {
    const { subject, grants, lifetime_seconds, age_seconds = 0 } = request;
    const [grant] = grants;
    const zone = subject.zone ?? "undeclared";
    refuseOtherKeys(grant, ["actions", "tables", "templates", ...LIMIT_KEYS]);
    if (request.audience || request.holder || request.owner || subject.incognito) {
      throw new Error("audiences, holders, owners and incognito are not enforced by this server");
    }
    if (!ALLOWED_ZONES.some((pattern) => matches(pattern, zone))) {
      throw new Error(`the zone \`${zone}\` is not served by this server`);
    }
    const expires = Date.now() + (lifetime_seconds - age_seconds) * 1000;
    return { credential: issue({ zone, grant, expires }, store.key()) };
  },

  serve({ world, credential, owner }) {
    if (owner) throw new Error("this server has no owner's session");
    const server = fileURLToPath(new URL("server.js", import.meta.url));
    return {
      command: [process.execPath, server, world],
      variables: { CONTEXTFUL_TOKEN: credential },
      directory: world,
    };
  },
};

function answer(line: string): object | void {
  const request: Request = JSON.parse(line);
  if (request.step === "hello") {
    return { steps: Object.keys(STEPS), transports: ["stdio"], profiles: ["sql"] };
  }
  const step = own(STEPS, request.step);
  if (!step) throw new Error(`there is no step \`${request.step}\``);
  // Rows are read a second time, because their integers may need all 64 bits.
  if (request.rows) request.rows = (parseJson(line) as JsonObject).rows as JsonObject[];
  return step(request, new Store(request.world));
}

for await (const line of inputLines()) {
  try {
    console.log(JSON.stringify({ ok: true, ...answer(line.toString()) }));
  } catch (error) {
    console.log(JSON.stringify({ ok: false, error: reasonOf(error) }));
  }
}
