/**
 * MCP over standard input and output. It takes the place of the SDK's `StdioServerTransport`,
 * which rounds 64-bit integers in arguments and ids, and leaves a damaged line unanswered.
 */

import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ErrorCode, JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { isObject, parseJson, writeJson, type Json } from "./json.js";
import { inputLines } from "./lines.js";

// spec: read.protocol.utf-8
const UTF_8 = new TextDecoder("utf-8", { fatal: true });

export class ExactStdioTransport implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;

  async start(): Promise<void> {
    void this.listen();
  }

  async send(message: JSONRPCMessage): Promise<void> {
    write("id" in message ? { ...message, id: parseJson(String(message.id)) } : message);
  }

  async close(): Promise<void> {
    this.onclose?.();
  }

  private async listen(): Promise<void> {
    for await (const bytes of inputLines()) this.receive(bytes);
  }

  private receive(bytes: Buffer): void {
    let line: string;
    let exact: Json;
    try {
      line = UTF_8.decode(bytes);
      // spec: read.protocol.blank-lines
      if (!line.trim()) return;
      exact = parseJson(line);
    } catch {
      // spec: read.protocol.parse-error
      return fail(null, ErrorCode.ParseError, "the line is not JSON");
    }
    if (!isObject(exact)) return fail(null, ErrorCode.InvalidRequest, "a message is an object");

    const message = JSON.parse(line);
    const id = typeof exact.id === "string" || typeof exact.id === "bigint" ? exact.id : null;
    // The SDK sees each id as its JSON text, which `send` turns back.
    // spec: read.protocol.request-id
    if (id !== null) message.id = writeJson(id);
    if (isObject(exact.params)) {
      const { arguments: given, requestId } = exact.params;
      if (given !== undefined) message.params.arguments = given ?? {};
      if (requestId !== undefined) message.params.requestId = writeJson(requestId);
    }
    const checked = JSONRPCMessageSchema.safeParse(message);
    if (checked.success) return this.onmessage?.(checked.data);
    // spec: read.protocol.notification-unanswered, read.protocol.invalid-request
    if ("id" in exact || typeof exact.method !== "string") {
      fail(id, ErrorCode.InvalidRequest, "the message is no JSON-RPC request");
    }
  }
}

function fail(id: Json, code: ErrorCode, message: string): void {
  write({ jsonrpc: "2.0", id, error: { code, message } });
}

function write(message: object): void {
  // spec: read.protocol.line-framing, read.protocol.stdout-is-protocol
  process.stdout.write(`${writeJson(message)}\n`);
}
