// Lists and calls tools with the official TypeScript clients, and prints what each one saw.
// Standard input holds the plan that run.py makes.
import { json } from "node:stream/consumers";

import * as second from "@modelcontextprotocol/client";
import * as secondStdio from "@modelcontextprotocol/client/stdio";
import * as first from "@modelcontextprotocol/sdk/client/index.js";
import * as firstStdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as firstHttp from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const plan = await json(process.stdin);
const clients = [
  ["sdk", { ...first, ...firstStdio, ...firstHttp }, "legacy"],
  ["client", { ...second, ...secondStdio }, "legacy"],
  ["client", { ...second, ...secondStdio }, "auto"],
];

const sightings = [];
for (const [name, library, mode] of clients) {
  const transports = {
    stdio: new library.StdioClientTransport(plan.stdio),
    http: new library.StreamableHTTPClientTransport(new URL(plan.url), {
      requestInit: { headers: plan.headers },
    }),
  };
  for (const [transportName, transport] of Object.entries(transports)) {
    const client = new library.Client(
      { name: "interop", version: "1" },
      { versionNegotiation: { mode } },
    );
    const query = (sql) => client.callTool({ name: "context.query", arguments: { sql } });
    await client.connect(transport);
    sightings.push({
      client: `@modelcontextprotocol/${name}`,
      transport: transportName,
      mode,
      stateless: client.getProtocolEra?.() === "modern",
      tools: (await client.listTools()).tools.map((tool) => tool.name),
      rows: (await query(plan.admitted)).structuredContent.rows,
      refusal: await query(plan.refused).then(
        (result) => (result.isError ? result.structuredContent.error.identifier : null),
      ),
    });
    await client.close();
  }
}
console.log(JSON.stringify(sightings));
