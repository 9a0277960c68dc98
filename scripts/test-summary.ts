import type { Reporter, TestModule } from "vitest/node";

/** Ends a run with one plain line. A file that cannot load, and an unhandled error, each count as a failure. */
export function summaryReporter(): Reporter {
  return {
    onTestRunEnd(modules: readonly TestModule[], unhandledErrors: readonly unknown[]) {
      const states = modules.flatMap((module) => [...module.children.allTests()].map((test) => test.result().state));
      const passed = states.filter((state) => state === "passed").length;
      const failed = states.filter((state) => state === "failed").length;
      const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
      const broken = suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
      console.log(`${passed} passed, ${failed + broken} failed, ${states.length - passed - failed} skipped`);
    },
  };
}
