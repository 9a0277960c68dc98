import { parseDuration } from "../../lib/duration.ts";
import { type Finding, quote, refuse, warn } from "../finding.ts";
import type { JsonObject } from "../json.ts";
import type { HetznerRemediationSpec } from "../v1beta2/index.ts";
import type { RuleContext } from "./shared.ts";

export function* checkRemediation({ strategy }: HetznerRemediationSpec, { isUpdate }: RuleContext): Generator<Finding> {
  // CAPH admits these, so new objects pass. As an edit they would have a machine replaced that a reboot might save.
  const report = isUpdate ? refuse : warn;
  if (!strategy) {
    yield warn("strategy", "is missing, so no reboot is tried", "Set a strategy with a retryLimit of 1 or more");
    return;
  }
  if (strategy.type !== "Reboot") {
    yield report("strategy.type", `${quote(strategy.type)} is unknown, so no reboot is tried`, "Use Reboot");
  }
  if ((strategy.retryLimit ?? 0) < 0) yield report("strategy.retryLimit", "is negative", "Use 0 or more");
}

/** Takes a v1beta1 strategy, because conversion hides a bad duration. */
export function* checkDurations(strategy: JsonObject): Generator<Finding> {
  for (const field of ["timeout", "cooldown"]) {
    const duration = strategy[field];
    if (typeof duration !== "string") continue;
    const durationMs = parseDuration(duration);
    if (durationMs === undefined) {
      yield refuse(
        `strategy.${field}`,
        `${quote(duration)} is not a duration`,
        "Write it with a unit, such as 180s or 5m",
      );
    } else if (durationMs < 0) {
      // CAPH refuses only a negative cooldown.
      yield (field === "cooldown" ? refuse : warn)(
        `strategy.${field}`,
        `${quote(duration)} is negative`,
        "Use 0s or more",
      );
    }
  }
}
