/** Standard input, a line at a time. `node:readline` breaks lines at more than the line feed. */

const LINE_FEED = 0x0a;

export async function* inputLines(): AsyncGenerator<Buffer> {
  let pending = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    pending = Buffer.concat([pending, chunk]);
    for (let end; (end = pending.indexOf(LINE_FEED)) >= 0; pending = pending.subarray(end + 1)) {
      yield pending.subarray(0, end);
    }
  }
  if (pending.length > 0) yield pending;
}
