// Decapsulates by a stored key's name through `kempool proxy`, with Node 20's fetch. The proxy holds
// the credentials.
//
//   node through-proxy.mjs 127.0.0.1:7480 web/tls
import { timingSafeEqual } from "node:crypto";

const [address, key] = process.argv.slice(2);
if (!key) {
  console.error("usage: node through-proxy.mjs HOST:PORT KEY");
  process.exit(2);
}

async function call(method, body) {
  const response = await fetch(`http://${address}/v1/kem/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  });
  const reply = await response.json();
  if (reply.error) throw new Error(`${reply.error.reason}: ${reply.error.message}`);
  return reply;
}

const sent = await call("encapsulate", { key_name: key });
const { key_version, ciphertext } = sent;
const opened = await call("decapsulate", { key_name: key, key_version, ciphertext });
const [ours, theirs] = [opened, sent].map((reply) => Buffer.from(reply.shared_secret, "base64"));
if (!timingSafeEqual(ours, theirs)) throw new Error("the secrets differ");
console.log(`agreed on ${ours.length} bytes`);
