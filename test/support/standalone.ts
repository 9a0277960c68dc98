import type { TestAPI } from "vitest";
import { type installCloudController, startInProcessCloudController } from "./cloud-controller.ts";
import { type Fixtures, test } from "./fixtures.ts";

type Shipped = Awaited<ReturnType<typeof installCloudController>>;
type Start = (env?: Record<string, string>, flags?: string[]) => ReturnType<typeof startInProcessCloudController>;
type StandaloneTest = TestAPI<Fixtures & { start: Start }>;

/** Adds the fixture `start`, which runs the standalone cloud controller for the test's project until the test ends. */
export function standaloneTest(shipped: () => Shipped): StandaloneTest {
  return test.extend<{ start: Start }>({
    start: ({ simulator, project, cleanup, onTestFailed }, use) =>
      use(async (env = {}, flags = []) => {
        const settings = { ...shipped(), simulator, env: { HCLOUD_TOKEN: project.token, ...env }, flags };
        const running = await startInProcessCloudController(settings);
        cleanup.add(() => running.stop().catch(() => undefined));
        onTestFailed(() => console.error(running.logs().slice(-4000)));
        return running;
      }),
  });
}
