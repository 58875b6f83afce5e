openapi: 3.1.0
info:
  title: The Contextful read face over HTTP
  version: 0.23.0
  description: |
    The routes of `read.register`, `read.revise` and `run.project`. An unknown path gets `404`, and
    a method that a path lacks gets `405` with `Allow`; both carry a `Problem` and need no credential.
    A request is checked in this order: a free slot, size and framing, route, origin, denylist,
    credential, JSON.
security:
  - bearer: []
  - dpop: []
    proof: []
paths:
  /mcp:
    post:
      operationId: sendMessage
      summary: One JSON-RPC message in, at most one answer out
      parameters:
        - $ref: "#/components/parameters/Origin"
        - name: MCP-Protocol-Version
          in: header
          description: The negotiated revision. Required under `2026-07-28`, where it repeats `_meta`.
          schema:
            type: string
            enum: ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
        - name: Mcp-Method
          in: header
          description: Under `2026-07-28`, the body's `method`.
          schema: {type: string}
        - name: Mcp-Name
          in: header
          description: Under `2026-07-28`, the tool that a `tools/call` names.
          schema: {type: string}
      requestBody:
        required: true
        description: At most 1048576 bytes.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Message"}
            examples:
              query:
                value:
                  jsonrpc: "2.0"
                  id: 1
                  method: tools/call
                  params: {name: context.query, arguments: {sql: SELECT 1}}
              notification:
                value: {jsonrpc: "2.0", method: notifications/initialized}
      responses:
        "200":
          description: The answer to a request, whether it succeeded or failed.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/RpcResult"
                  - $ref: "#/components/schemas/RpcError"
        "202":
          description: A notification was taken. There is no body.
        "400":
          description: |
            A body that is not JSON (`-32700`) or not a message (`-32600`), an incomplete `_meta`
            (`-32602`), a header that contradicts the body (`-32020`), or an unknown protocol
            version (`-32022`). Malformed HTTP gets a `Problem`.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/RpcError"
                  - $ref: "#/components/schemas/Problem"
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/UntrustedOrigin"}
        "404":
          description: Under `2026-07-28` alone, a method that the server lacks (`-32601`).
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RpcError"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "411": {$ref: "#/components/responses/LengthRequired"}
        "413": {$ref: "#/components/responses/BodyTooLarge"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /memory/claims:
    post:
      operationId: writeClaim
      summary: Store one claim, in the scope of the credential's principal and task
      description: For servers that have memory. A request with any `Origin` header is refused.
      requestBody:
        required: true
        description: At most 1048576 bytes.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ClaimWrite"}
            example:
              into: memory/claims
              actor: user://ada
              session: s1
              dedup_key: k1
              claim:
                subject: harbour
                predicate: publishes
                object: tide tables
                confidence: 0.9
                evidence: [{table: documents, run: r1, seq: 0}]
      responses:
        "200":
          description: The claim is stored, by this request or an earlier one.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ClaimReceipt"}
        "400":
          description: |
            `MemoryClaimMalformed`, `MemoryDirectWriteShapeRefused`, `EnforceCredentialShapedValue`,
            `MemoryCitationNotLive` or `MemoryObservationOutOfOrder`; or malformed HTTP.
          content: &claim-problem
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/ClaimRefusal"
                  - $ref: "#/components/schemas/Problem"
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403":
          description: "`MemoryClaimBrowserRefused`, `MemoryClaimScopeRefused` or `GrantWriteNotCovered`."
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ClaimRefusal"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "411": {$ref: "#/components/responses/LengthRequired"}
        "413": {$ref: "#/components/responses/BodyTooLarge"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "503":
          description: |
            `MemoryClaimWriteRefused`: `into` is no memory table, or the store failed. Or the server
            is unavailable, as on any route.
          content: *claim-problem
  /health:
    get:
      operationId: health
      summary: Whether this replica takes requests, and what it contains
      security: []
      parameters:
        - name: ready
          in: query
          description: With `hydrated`, the answer is `503` until the replica holds the store.
          schema: {type: string, examples: [hydrated]}
      responses:
        "200":
          description: The replica takes requests.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Health"}
        "400": {$ref: "#/components/responses/Malformed"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "411": {$ref: "#/components/responses/LengthRequired"}
        "413": {$ref: "#/components/responses/BodyTooLarge"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /runs/{run_id}/stream:
    get:
      operationId: streamRun
      summary: Follow a run over a WebSocket
      description: |
        The credential is admitted before the upgrade. The contract leaves the messages free; the
        reference sends one text message, a `RunState`, and closes with code 1000.
      parameters:
        - name: run_id
          in: path
          required: true
          schema: {type: string, pattern: "^[A-Za-z0-9_-][A-Za-z0-9._-]*$"}
        - $ref: "#/components/parameters/Origin"
      responses:
        "101":
          description: The WebSocket is open.
        "400":
          description: Malformed HTTP, or a malformed WebSocket handshake.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
            text/plain:
              schema: {type: string}
        "401":
          $ref: "#/components/responses/Unauthorized"
          description: No credential, or a refused one. The identifier is `RunStreamUnauthorized`.
        "403": {$ref: "#/components/responses/UntrustedOrigin"}
        "404":
          description: No table that the credential may read holds this run.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "411": {$ref: "#/components/responses/LengthRequired"}
        "413": {$ref: "#/components/responses/BodyTooLarge"}
        "426":
          description: The run exists, but the request asked for no upgrade.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Problem"}
        "431": {$ref: "#/components/responses/HeadTooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A credential that names the server's audience and lives 3600 seconds at most.
    dpop:
      type: http
      scheme: dpop
      description: A credential bound to a holder key.
    proof:
      type: apiKey
      in: header
      name: DPoP
      description: A fresh proof by the holder key, over the method, the target and the body.
  parameters:
    Origin:
      name: Origin
      in: header
      description: Sent by browsers. If present, it must be an origin that the server trusts.
      schema: {type: string}
  responses:
    Malformed:
      description: The request is not well-formed HTTP.
      content: &problem
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: No credential (`HttpCredentialMissing`), or a refused one, by its identifier.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Refusal"}
    UntrustedOrigin:
      description: The `Origin` is not trusted.
      content: *problem
    TooSlow:
      description: The request did not arrive within 30 seconds.
      content: *problem
    LengthRequired:
      description: A server may refuse a chunked body. The reference takes one.
      content: *problem
    BodyTooLarge:
      description: The body is above 1048576 bytes.
      content: *problem
    HeadTooLarge:
      description: The head is above 65536 bytes.
      content: *problem
    Unavailable:
      description: |
        No slot is free, the server is draining or hydrating, the nonce cache is full, or the
        denylist or the store cannot be read.
      headers:
        Retry-After:
          required: true
          schema: {type: integer, const: 1}
      content: *problem
  schemas:
    RequestId:
      type: [string, integer]
    Message:
      description: A request, or a notification if it has no `id`.
      type: object
      required: [jsonrpc, method]
      properties:
        jsonrpc: {const: "2.0"}
        id: {$ref: "#/components/schemas/RequestId"}
        method:
          anyOf:
            - enum: [initialize, server/discover, ping, tools/list, tools/call]
            - enum: [notifications/initialized, notifications/cancelled]
            - type: string
        params:
          anyOf:
            - $ref: "#/components/schemas/ToolCall"
            - type: object
    ToolCall:
      description: The `params` of a `tools/call` of a built-in tool.
      type: object
      required: [name]
      oneOf:
        - properties:
            name: {const: context.describe}
            arguments: {$ref: schemas/arguments/context.describe.json}
        - properties:
            name: {const: context.execute_query}
            arguments: {$ref: schemas/arguments/context.execute_query.json}
        - properties:
            name: {const: context.file}
            arguments: {$ref: schemas/arguments/context.file.json}
        - properties:
            name: {const: context.files}
            arguments: {$ref: schemas/arguments/context.files.json}
        - properties:
            name: {const: context.lineage}
            arguments: {$ref: schemas/arguments/context.lineage.json}
        - properties:
            name: {const: context.query}
            arguments: {$ref: schemas/arguments/context.query.json}
        - properties:
            name: {const: context.reference}
            arguments: {$ref: schemas/arguments/context.reference.json}
        - properties:
            name: {const: context.subscribe}
            arguments: {$ref: schemas/arguments/context.subscribe.json}
        - properties:
            name: {const: corpus.retrieve}
            arguments: {$ref: schemas/arguments/corpus.retrieve.json}
        - properties:
            name: {const: memory.explain}
            arguments: {$ref: schemas/arguments/memory.explain.json}
        - properties:
            name: {const: memory.recall}
            arguments: {$ref: schemas/arguments/memory.recall.json}
        - properties:
            name: {const: memory.traverse}
            arguments: {$ref: schemas/arguments/memory.traverse.json}
    RpcResult:
      type: object
      required: [jsonrpc, id, result]
      properties:
        jsonrpc: {const: "2.0"}
        id: {$ref: "#/components/schemas/RequestId"}
        result: {type: object}
    RpcError:
      type: object
      required: [jsonrpc, id, error]
      properties:
        jsonrpc: {const: "2.0"}
        id: {type: [string, integer, "null"]}
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: integer}
            message: {type: string}
            data: {}
    Problem:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [http, message]
          properties:
            http: {type: integer}
            message: {type: string}
    Refusal:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [http, identifier, message]
          properties:
            http: {const: 401}
            identifier: {type: string}
            code: {type: string}
            message: {type: string}
    ClaimWrite:
      type: object
      required: [into, actor, session, dedup_key, claim]
      additionalProperties: false
      properties:
        into: {type: string, description: A claims table.}
        actor: {type: string, description: The credential's `on_behalf_of`.}
        session: {type: string, description: The credential's `task`. It has no colon.}
        dedup_key: &not-blank {type: string, pattern: '\S'}
        claim:
          type: object
          required: [subject, predicate, object, confidence, evidence]
          additionalProperties: false
          properties:
            subject: *not-blank
            predicate: *not-blank
            object: *not-blank
            scope: {type: "null"}
            confidence: {type: number, minimum: 0, maximum: 1}
            evidence:
              type: array
              items:
                type: object
                required: [table, run, seq]
                additionalProperties: false
                properties:
                  table: {type: string}
                  run: {type: string}
                  seq: {type: integer, minimum: 0}
    ClaimReceipt:
      type: object
      required: [landed, scope, claim_id]
      properties:
        landed: {type: boolean, description: False for a repeat or a restatement.}
        scope: {type: string}
        claim_id: {type: [string, "null"]}
    ClaimRefusal:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [http, identifier]
          properties:
            http: {type: integer}
            identifier: {type: string}
            message: {type: string}
    Health:
      type: object
      required: [contextful.build, hydration]
      properties:
        contextful.build:
          type: object
          required: [backends, connectors, faces]
          additionalProperties:
            type: array
            items: {type: string}
        hydration: {type: string, examples: [complete]}
    RunState:
      type: object
      required: [run_id, state, commits]
      properties:
        run_id: {type: string}
        state: {const: committed}
        commits:
          type: array
          items:
            type: object
            required: [table, node_id, committed_at]
            properties:
              table: {type: string}
              node_id: {type: string}
              committed_at: {type: string, format: date-time}
