import { expect, onTestFinished, test } from "vitest";
import { startApiServer } from "../support/api-server.ts";

test("the test API server enforces RBAC and keeps its data across a restart", async () => {
  const server = await startApiServer();
  onTestFinished(() => server.stop());
  await server.kubectl(["create", "configmap", "kept"]);

  await server.restart(() => expect(server.kubectl(["get", "--raw", "/readyz"])).rejects.toThrow("refused"));

  expect(await server.kubectl(["get", "configmaps", "-o", "name"])).toBe("configmap/kept\n");
  await expect(server.kubectl(["get", "configmaps", "--as", "nobody"])).rejects.toThrow("Forbidden");
});
