import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../test/support/scratch.ts";
import { loadConnection, parseUntrustedKubeconfig } from "./index.ts";

function kubeconfig(cluster, user) {
  return JSON.stringify({
    "current-context": "x",
    contexts: [{ name: "x", context: { cluster: "c", user: "u", namespace: "home" } }],
    clusters: [{ name: "c", cluster: { server: "https://127.0.0.1:1", ...cluster } }],
    users: [{ name: "u", user }],
  });
}

test("an untrusted kubeconfig gives its inline credentials", async () => {
  const connection = parseUntrustedKubeconfig(kubeconfig({ "certificate-authority-data": btoa("CA") }, { token: "t" }));
  expect(await connection.credentials()).toEqual({ headers: { authorization: "Bearer t" }, tls: { ca: "CA" } });
});

test.for([
  ...["exec", "auth-provider", "tokenFile", "client-key"].map((field) => [
    field,
    kubeconfig({}, { [field]: "s3cret" }),
  ]),
  ...["certificate-authority", "proxy-url", "insecure-skip-tls-verify"].map((field) => [
    field,
    kubeconfig({ [field]: "s3cret" }),
  ]),
  ["https", kubeconfig({ server: "http://127.0.0.1/s3cret" })],
  ["must be a string", kubeconfig({}, { token: ["s3cret"] })],
  ["not valid YAML", "token: [s3cret"],
  ["no context", "s3cret"],
])("an untrusted kubeconfig is refused with the words %j and none of its values", ([words, source]) => {
  expect(() => parseUntrustedKubeconfig(source)).toThrow(words);
  expect(() => parseUntrustedKubeconfig(source)).not.toThrow("s3cret");
});

function ownKubeconfig(user) {
  const folder = scratchFolder("own-kubeconfig");
  writeFileSync(join(folder, "config"), kubeconfig({}, user));
  return { folder, load: () => loadConnection(undefined, { KUBECONFIG: join(folder, "config") }) };
}

test("our own token file is read again as it rotates", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  const { folder, load } = ownKubeconfig({ tokenFile: "token" });
  writeFileSync(join(folder, "token"), "old\n");
  const connection = await load();
  writeFileSync(join(folder, "token"), "new\n");
  expect((await connection.credentials()).headers.authorization).toBe("Bearer old");
  vi.advanceTimersByTime(60_000);
  expect((await connection.credentials()).headers.authorization).toBe("Bearer new");
  expect(connection.namespace).toBe("home");
});

test("our own kubeconfig may use a credential plugin", async () => {
  const args = [JSON.stringify({ status: { token: "from-plugin" } })];
  const connection = await ownKubeconfig({ exec: { command: "echo", args } }).load();
  expect(Object.values((await connection.credentials()).headers)).toEqual(["Bearer from-plugin"]);
});
