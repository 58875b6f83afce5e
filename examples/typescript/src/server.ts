/** The MCP server: `CONTEXTFUL_TOKEN=... node dist/server.js STORE`. */

import { resolve } from "node:path";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";
import type { Session } from "./call.js";
import { admit, checkExpiry } from "./credential.js";
import { Engine } from "./engine.js";
import { writeJson, type JsonObject } from "./json.js";
import { reasonOf, Refusal } from "./refusal.js";
import { Store } from "./store.js";
import { callTool, listTools } from "./tools.js";
import { ExactStdioTransport } from "./transport.js";

const SERVER_INFO = { name: "contextful-typescript-example", version: "0.1.0" };
const CAPABILITIES = { tools: {} };
const BUILD = { backends: ["duckdb"], connectors: [], faces: [] };

// The SDK's own schema would drop `require` before the handler saw it.
const InitializeRequest = mcp.InitializeRequestSchema.extend({
  params: mcp.InitializeRequestParamsSchema.partial().loose().optional(),
});

// Under its own schema the SDK reports malformed parameters as an internal error. Under this
// one it still checks them before the handler runs, and reports them as invalid.
const CallToolRequest = mcp.RequestSchema.extend({
  method: mcp.CallToolRequestSchema.shape.method,
});

// spec: read.protocol.handshake
function initialize(version = "2025-06-18", required: unknown = []): mcp.InitializeResult {
  // The SDK sends a thrown error's `code` and `message` as they are.
  const invalid = (error: Error) => Object.assign(error, { code: mcp.ErrorCode.InvalidParams });
  if (!Array.isArray(required)) throw invalid(new Error("`require` must be a list"));
  const absent = required.filter((name) => !Object.values(BUILD).flat().includes(name));
  // spec: read.embed.required-face
  if (absent.length > 0) throw invalid(new Refusal("RequiredFaceAbsent", absent.join(", ")));
  const spoken = mcp.SUPPORTED_PROTOCOL_VERSIONS.includes(version);
  return {
    // spec: read.protocol.version-negotiation
    protocolVersion: spoken ? version : mcp.LATEST_PROTOCOL_VERSION,
    serverInfo: SERVER_INFO,
    capabilities: CAPABILITIES,
    // spec: read.embed.build-identity
    "contextful.build": BUILD,
  };
}

function result(payload: object): mcp.CallToolResult {
  // spec: read.protocol.result-content, read.protocol.text-equals-structured
  return {
    structuredContent: { ...payload },
    content: [{ type: "text", text: writeJson(payload) }],
  };
}

function failure(error: unknown): mcp.CallToolResult {
  if (error instanceof mcp.McpError) throw error;
  // spec: read.respond.in-band-error
  if (error instanceof Refusal) return { ...result(error.payload()), isError: true };
  return { content: [{ type: "text", text: reasonOf(error) }], isError: true };
}

function createServer(session: Session): Server {
  // spec: read.protocol.ping, read.protocol.unknown-method, read.protocol.tools-only
  const server = new Server(SERVER_INFO, { capabilities: CAPABILITIES });
  // spec: read.protocol.real-client
  server.setRequestHandler(InitializeRequest, ({ params }) =>
    initialize(params?.protocolVersion, params?.require ?? undefined),
  );
  server.setRequestHandler(mcp.ListToolsRequestSchema, () => {
    checkExpiry(session.claims);
    return { tools: listTools(session) };
  });
  server.setRequestHandler(CallToolRequest, async (request, { signal }) => {
    const { params } = request as mcp.CallToolRequest;
    try {
      // spec: authority.verify.effect-boundary
      checkExpiry(session.claims);
      const sent = (params.arguments ?? {}) as JsonObject;
      return result(await callTool(session, params.name, sent, signal));
    } catch (error) {
      return failure(error);
    }
  });
  return server;
}

try {
  const store = new Store(resolve(process.argv[2] ?? "."));
  // spec: read.register.stdio-one-credential
  const claims = admit(process.env.CONTEXTFUL_TOKEN ?? "", store.key());
  const engine = await Engine.open(store.root);
  const server = createServer({ store, manifest: store.manifest(), claims, engine });
  await server.connect(new ExactStdioTransport());
} catch (error) {
  console.error(reasonOf(error));
  process.exitCode = 1;
}
