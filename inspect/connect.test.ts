import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadConnection, secrets } from "../runtime/index.ts";
import { connectCloud, connectKube } from "./connect.ts";

/** Two files, the second with a context that borrows the first one's cluster and a token file beside itself. */
function twoKubeconfigs() {
  const folder = mkdtempSync(join(tmpdir(), "caphz-connect-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "sub"));
  const files = {
    first: `{current-context: a, contexts: [{name: a, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]}`,
    "sub/second": `{current-context: b, contexts: [{name: b, context: {cluster: c, user: u, namespace: team}}], users: [{name: u, user: {tokenFile: token}}]}`,
    "sub/token": "second-token",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return { KUBECONFIG: ["first", "absent", "sub/second"].map((name) => join(folder, name)).join(delimiter) };
}

test("merges the files of KUBECONFIG, and picks context and namespace as kubectl does", async () => {
  const env = twoKubeconfigs();
  const choices = [{}, { context: "b" }, { context: "b", namespace: "x" }, { namespace: "x", allNamespaces: true }];
  const connections = await Promise.all(choices.map((flags) => connectKube(flags, env)));

  expect(connections.map(({ namespace }) => namespace)).toEqual(["default", "team", "x", undefined]);
  const { headers } = await (await loadConnection(undefined, env, "b")).credentials();
  expect(headers).toEqual({ authorization: "Bearer second-token" });
  await expect(connectKube({ context: "nope" }, env)).rejects.toThrow('no context for --context "nope"');
});

test("neither client lets a write out", async () => {
  const { kube } = await connectKube({}, twoKubeconfigs());
  const { client, caller } = connectCloud("token", "http://127.0.0.1:1/v1");

  await expect(kube.delete(secrets, { namespace: "a", name: "b" })).rejects.toMatchObject({ reason: "Fenced" });
  await expect(client.write("DELETE", "/servers/1", undefined, caller)).rejects.toThrow("only reads");
});
