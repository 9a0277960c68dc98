import type { Reporter, TestModule } from "vitest/node";

/**
 * Ends a run with one plain line. A file that cannot load, and an unhandled error, each count as a failure. A check
 * that tests had to leave out is named before that line, and counts as skipped once.
 */
export function summaryReporter(): Reporter {
  return {
    onTestRunEnd(modules: readonly TestModule[], unhandledErrors: readonly unknown[]) {
      const tests = modules.flatMap((module) => [...module.children.allTests()]);
      const states = tests.map((test) => test.result().state);
      const passed = states.filter((state) => state === "passed").length;
      const failed = states.filter((state) => state === "failed").length;
      const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
      const broken = suites.filter((suite) => suite.errors().length > 0).length + unhandledErrors.length;
      const skippedChecks = new Set(tests.flatMap((test) => test.meta().skippedChecks ?? []));
      for (const check of skippedChecks) console.log(`Skipped: ${check}`);
      const skipped = states.length - passed - failed + skippedChecks.size;
      console.log(`${passed} passed, ${failed + broken} failed, ${skipped} skipped`);
    },
  };
}
