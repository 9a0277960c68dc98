import { TestRunner } from "vitest";

declare module "vitest" {
  interface TaskMeta {
    /** What the test would also have checked, and why it could not. */
    skippedChecks?: string[];
  }
}

/** Lets the running test go on without one of its checks. The summary of the run names it and counts it as skipped. */
export function skipCheck(whatAndWhy: string): void {
  const meta = TestRunner.getCurrentTest()?.meta;
  if (meta) (meta.skippedChecks ??= []).push(whatAndWhy);
  else console.warn(`Skipped: ${whatAndWhy}`);
}
