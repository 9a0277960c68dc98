/** Measures the real manager against a real API server and the simulator. docs/benchmarks.md has the method. */
import { availableParallelism, cpus } from "node:os";
import { Argument, Command } from "commander";
import { PARTS, type Report } from "./parts.ts";
import { startRig } from "./rig.ts";

const command = new Command("bench")
  .addArgument(new Argument("[parts...]", "what to run; all by default").choices(Object.keys(PARTS)))
  .option("--idle-minutes <minutes>", "how long to watch the idle fleet; 16 holds one full sweep", Number, 16)
  .option("--manager-flag <flag...>", "more flags for the manager, such as --profiler-address=127.0.0.1:6060", [])
  .parse();
const { idleMinutes, managerFlag } = command.opts<{ idleMinutes: number; managerFlag: string[] }>();

const report: Report = (work, value, atMost) => {
  const missed = atMost !== undefined && !(value <= atMost);
  if (missed) process.exitCode = 1;
  console.log(`| ${work} | ${Number(value.toPrecision(3))}${missed ? " (missed)" : ""} | ${atMost ?? ""} |`);
};

console.log(`Node ${process.version} on ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log("| Work | caphz | At most |\n| --- | --- | --- |");
for (const [name, part] of Object.entries(PARTS)) {
  if (command.args.length > 0 && !command.args.includes(name)) continue;
  const rig = await startRig(part.simulator ?? {}, managerFlag);
  await part.run(rig, report, { idleMinutes }).finally(() => rig.stop());
}
