// Plays seeded fault schedules on an API server of its own. See docs/safety.md.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { startManagementApi } from "../support/management-api.ts";
import { describeFailure, runSeed } from "./run.ts";
import { Stage } from "./stage.ts";

function positive(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Use a whole number from 1 up.");
  return Number(text);
}

const options = new Command("npm run test:faults --")
  .option("--seed <number...>", "Play these seeds.", (text, earlier?: number[]) => [...(earlier ?? []), positive(text)])
  .option("--seeds <count>", "Play this many seeds.", positive, 20)
  .option("--from <number>", "The first of them.", positive, 1)
  .option("--parallel <count>", "Seeds that run at once.", positive, 8)
  .option("--traces <folder>", "Where the trace of a failed or named seed is written.", "out/faults")
  .parse()
  .opts<{ seed?: number[]; seeds: number; from: number; parallel: number; traces: string }>();

const seeds = options.seed ?? Array.from({ length: options.seeds }, (_, index) => options.from + index);
const api = await startManagementApi();
const stage = new Stage({ kube: api.kube, identity: api.identity, restart: () => api.restart() });
const startedAt = Date.now();
const failed: number[] = [];
const totals = { requests: 0, hits: 0, managers: 0 };
const queue = seeds.values();

async function work(): Promise<void> {
  for (const seed of queue) {
    const result = await runSeed(stage, seed);
    totals.requests += result.requests;
    totals.hits += result.hits;
    totals.managers += result.managers;
    const passed = result.problems.length === 0;
    console.log(passed ? `Seed ${seed} passed.` : describeFailure(result));
    if (!passed) failed.push(seed);
    else if (!options.seed) continue;
    const file = join(options.traces, `seed-${seed}.log`);
    mkdirSync(options.traces, { recursive: true });
    writeFileSync(file, result.trace);
    console.log(`Its trace: ${file}\n`);
  }
}

try {
  await Promise.all(Array.from({ length: options.parallel }, work));
} finally {
  await api.stop();
}
console.log(
  `${seeds.length - failed.length} of ${seeds.length} seeds passed in ${Math.round((Date.now() - startedAt) / 1000)} s, ` +
    `with ${totals.requests} Hetzner requests, ${totals.hits} failed requests and actions, ${totals.managers} manager starts and ${stage.restarts} API server restarts.`,
);
if (failed.length > 0) console.log(`Failed: ${failed.toSorted((a, b) => a - b).join(" ")}`);
process.exitCode = failed.length > 0 ? 1 : 0;
