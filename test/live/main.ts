// npm run test:live. Runs one life cycle against a Hetzner project and the same against the simulator, and compares.
// With --cluster, it takes a Kubernetes cluster through its life in that project instead.
import { randomBytes } from "node:crypto";
import { Option } from "commander";
import { endpointFrom, newCommand, text } from "../../cmd/shared/flags.ts";
import { DEFAULT_ENDPOINT } from "../../hetzner/client.ts";
import { EXIT, type ExitCode, plural, safe, table } from "../../inspect/output.ts";
import { errorMessage } from "../../runtime/logger.ts";
import { startSimulator } from "../../simulator/index.ts";
import { kubernetesVersions } from "../support/real-guests/install/index.ts";
import { cleanUp } from "./clean-up.ts";
import { type ClusterSettings, runCluster } from "./cluster.ts";
import { differences } from "./compare.ts";
import { runLifeCycle, type Settings } from "./life-cycle.ts";
import { type Observations, Session } from "./session.ts";

const runID = text("run", { test: (value) => /^[\da-f]{12}$/.test(value), fix: "Use the ID that the run printed." });
const command = newCommand("npm run test:live --")
  .description("Create and delete one small server and one load balancer in the project of HCLOUD_TOKEN")
  .option("--accept-charges", "Agree to pay for an hour of each, a few cents")
  .option("--location <name>", "Where to create them. Default: fsn1", "fsn1")
  .option("--image <name>", "The server's image. Default: ubuntu-24.04", "ubuntu-24.04")
  .addOption(
    new Option(
      "--cluster",
      "Make a cluster of the default flavor instead: two servers and two load balancers",
    ).conflicts("image"),
  )
  .option("--server-type <name>", "With --cluster, the type of both servers. Default: cpx22", "cpx22")
  .option(
    "--kubernetes-version <version>",
    `With --cluster. Default: ${kubernetesVersions.current}`,
    kubernetesVersions.current,
  )
  .option("--clean-up <run>", "Only delete what a killed run left", (value) => runID.parse(value || "?", undefined))
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.ok : EXIT.failed))
  .parse();
const flags = command.opts<Settings & ClusterSettings & { acceptCharges?: true; cluster?: true; cleanUp?: string }>();
const token = process.env.HCLOUD_TOKEN?.trim() || command.error("error: set HCLOUD_TOKEN to a Read & Write token.");
const billed = flags.cluster ? "two servers and two load balancers" : "a server and a load balancer";
if (!flags.acceptCharges && !flags.cleanUp)
  command.error(`error: this creates ${billed}, which cost money. Pass --accept-charges to agree.`);
const endpoint = endpointFrom(command, process.env, "HCLOUD_ENDPOINT") ?? DEFAULT_ENDPOINT;

const say = (line: string): void => console.log(safe(line));
const stop = new AbortController();
// Nothing short of SIGKILL may end the process before it has cleaned up: not a second Ctrl-C, and not a closed pipe.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => stop.abort());

async function askSimulator(id: string): Promise<Observations> {
  const simulator = await startSimulator({ bootMs: 200, actionMs: 40 });
  try {
    const session = new Session({ endpoint: simulator.url, token: simulator.addProject().token }, id, stop.signal);
    await runLifeCycle(session, { location: "fsn1", image: "ubuntu-24.04" }, () => {});
    return session.seen;
  } finally {
    await simulator.close();
  }
}

async function tidy(session: Session): Promise<boolean> {
  say("Cleaning up");
  const left = await cleanUp(session);
  say(
    left.length === 0
      ? "Nothing is left."
      : `LEFT BEHIND: ${left.join(", ")}. Run this again with --clean-up ${session.runID}`,
  );
  return left.length === 0;
}

/** Does the work and cleans up, however it ends. Says whether both succeeded. */
async function attempt(session: Session, work: () => Promise<void>): Promise<boolean> {
  say(
    `Run ${session.runID} against ${new URL(endpoint).origin}. If it is killed, run this again with --clean-up ${session.runID}`,
  );
  const failure = await work().then(
    () => undefined,
    (error: unknown) => (stop.signal.aborted ? "Interrupted" : errorMessage(error)),
  );
  if (failure) say(`Stopped early. ${failure}`);
  const isClean = (session.created.size === 0 && session.unclearAtMs === 0) || (await tidy(session));
  return !failure && isClean;
}

async function compare(session: Session): Promise<ExitCode> {
  const expected = await askSimulator(session.runID);
  const isComplete = await attempt(session, () => runLifeCycle(session, flags, say));
  const found = differences(session.seen, expected);
  const rows = found.map(({ what, api, simulator }) => [what, api, simulator]);
  if (found.length > 0) table(["WHAT", "THE API", "THE SIMULATOR"], rows).forEach(say);
  say(
    `${session.seen.facts.size} of ${expected.facts.size} observations made: ${plural(found.length, "difference")} from the simulator.`,
  );
  return !isComplete ? EXIT.failed : found.length > 0 ? EXIT.findings : EXIT.ok;
}

async function run(session: Session): Promise<ExitCode> {
  if (!flags.cleanUp && !flags.cluster) return compare(session);
  const cluster = (): Promise<void> =>
    runCluster({ session, target: { endpoint, token }, signal: stop.signal, say }, flags);
  return (await (flags.cleanUp ? tidy(session) : attempt(session, cluster))) ? EXIT.ok : EXIT.failed;
}

const session = new Session({ endpoint, token }, flags.cleanUp ?? randomBytes(6).toString("hex"), stop.signal);
try {
  process.exitCode = await run(session);
} catch (error) {
  say(`error: ${errorMessage(error)}`);
  process.exitCode = EXIT.failed;
}
