// Decapsulates by a stored key's name over REST. It needs a Node that has X25519MLKEM768, such as
// 26, and no package. Set KEMPOOL_CA, and either KEMPOOL_CERT and KEMPOOL_CERT_KEY or
// KEMPOOL_TOKEN_FILE. Then:
//
//   node direct.mjs 127.0.0.1:7444 web/tls
import { timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import https from "node:https";
import { json } from "node:stream/consumers";

const [address, key] = process.argv.slice(2);
if (!key) {
  console.error("usage: node direct.mjs HOST:PORT KEY");
  process.exit(2);
}

const read = (variable) => process.env[variable] && readFileSync(process.env[variable], "utf8");
const agent = new https.Agent({
  ca: read("KEMPOOL_CA"),
  cert: read("KEMPOOL_CERT"),
  key: read("KEMPOOL_CERT_KEY"),
  keepAlive: true,
});

async function call(method, body) {
  // The token is read each time, since its file is renewed.
  const token = read("KEMPOOL_TOKEN_FILE")?.trim();
  const request = https.request(`https://${address}/v1/kem/${method}`, {
    agent,
    method: "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(30_000),
  });
  const [response] = await once(request.end(JSON.stringify(body)), "response");
  const reply = await json(response);
  if (reply.error) throw new Error(`${reply.error.reason}: ${reply.error.message}`);
  return reply;
}

const sent = await call("encapsulate", { key_name: key });
const { key_version, ciphertext } = sent;
const opened = await call("decapsulate", { key_name: key, key_version, ciphertext });
const [ours, theirs] = [opened, sent].map((reply) => Buffer.from(reply.shared_secret, "base64"));
if (!timingSafeEqual(ours, theirs)) throw new Error("the secrets differ");
console.log(`agreed on ${ours.length} bytes`);
