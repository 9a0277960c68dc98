import type { Dice } from "./dice.ts";
import type { Design, Fault } from "./step.ts";

const WRITES = ["POST /servers", "POST /servers", "POST *", "POST *", "DELETE *"];
const HOSTED_WRITES = ["POST /load_balancers", "POST /load_balancers/*", "POST /certificates", "POST /networks/*"];
const COMMANDS = ["create_server", "start_server", "attach_to_network", "add_target", "apply_firewall", "*"];
const HOSTED_COMMANDS = ["add_route", "delete_route", "create_certificate", "remove_target"];
const WATCHED = ["hetznermachines", "hetznermachines", "hetznerclusters", "machines", "clusters", "secrets"];

/** A fault that has something to hit in a cluster of this design. */
export function aFault(dice: Dice, { hosted, pool }: Design): Fault {
  const extras = [...(hosted ? ["services", "nodes"] : []), ...(pool ? ["hetznermachinepools"] : [])];
  const writes = hosted ? [...WRITES, ...HOSTED_WRITES] : WRITES;
  const [write, route] = [dice.oneOf(writes), dice.oneOf([...writes, "GET /servers", "GET *", "*"])];
  const command = dice.oneOf(hosted ? [...COMMANDS, ...HOSTED_COMMANDS] : COMMANDS);
  const [forS, times] = [dice.between(20, 120), dice.oneOf([1, 2, 5, 50])];
  // A restart takes seconds of CPU, and hits every seed that runs at the time.
  if (dice.between(1, 600) === 1) return { do: "restart API server", forS };
  return dice.oneOf<Fault>([
    { do: "lose replies", route: write, times, forS },
    { do: "lose replies", route, times, forS },
    { do: "5xx", route, times, forS },
    { do: "5xx after effect", route: write, times, forS },
    { do: "429", route, times, forS },
    { do: "drain budget", forS },
    { do: "fail actions", command, times, forS },
    { do: "fail actions", command, times, forS },
    { do: "stall actions", command, times, forS },
    { do: "list late", byS: dice.between(3, 25), forS: 2 * forS },
    { do: "list late", byS: 25, forS: 2 * forS },
    { do: "sell out", type: dice.oneOf(["cx23", "*"]), forS },
    { do: "stale cache", plural: dice.oneOf([...WATCHED, ...extras]), forS },
    { do: "stale cache", plural: dice.oneOf([...WATCHED, ...extras]), forS },
    { do: "lose API replies", plural: dice.oneOf(["hetznermachines", "hetznerclusters", ...extras]), forS: forS / 4 },
    { do: "kill manager", forS: 0 },
    { do: "kill manager during", route: write, effect: dice.oneOf(["before", "after"]), forS },
    { do: dice.oneOf(["lose lease", "cut API connections", hosted ? "cut workload connections" : "lose lease"]), forS },
  ]);
}
