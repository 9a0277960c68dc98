import { type Project, type Simulator, startSimulator } from "../../../simulator/index.ts";
import { assemble } from "../cleanup.ts";
import { templateVariables } from "../local-template.ts";
import { RealGuests } from "./index.ts";
import type { GuestTools } from "./install/index.ts";
import { type Mirror, startMirror } from "./mirror.ts";
import { ADDRESSES, openInternet } from "./network.ts";
import type { Sandbox } from "./sandbox.ts";

/** A simulated Hetzner whose servers boot. */
export interface RealCloud {
  readonly simulator: Simulator;
  readonly project: Project;
  readonly guests: RealGuests;
  readonly mirror: Mirror;
  stop(): Promise<void>;
}

/** Once in a sandbox. */
export function startRealCloud(sandbox: Sandbox, tools: GuestTools): Promise<RealCloud> {
  return assemble(async (cleanup) => {
    await openInternet();
    const addresses = { host: ADDRESSES.hetzner, publicPrefix: ADDRESSES.publicPrefix };
    const simulator = await startSimulator({ ...addresses, bootMs: 2000, actionMs: 200, selectorMs: 500 });
    cleanup.add(() => simulator.close());
    const project = simulator.addProject({ sshKeys: [templateVariables.SSH_KEY_NAME] });
    const mirror = await cleanup.own(startMirror([sandbox.folder, ...tools.mirrors], tools.coreDNS));
    const disk = { stockRoot: tools.root, ca: mirror.ca, metadataUrl: simulator.metadataUrl };
    const guests = await cleanup.own(new RealGuests({ ...disk, project, cgroupPrefix: sandbox.cgroupPrefix }));
    return { simulator, project, guests, mirror };
  });
}
