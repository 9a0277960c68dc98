import { onTestFinished } from "vitest";
import { diagnose } from "./diagnosis.ts";
import { type LocalStack, type LocalStackOptions, startLocalStack } from "./local-stack.ts";

/** A local stack that stops with the running test. If that failed, logs and conditions are printed first. */
export async function stackForTest(options?: LocalStackOptions): Promise<LocalStack> {
  const stack = await startLocalStack(options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(await diagnose(stack));
    await stack.stop();
  }, 120_000);
  return stack;
}
