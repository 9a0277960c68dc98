import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startSimulator } from "../../simulator/index.ts";
import { validateTraffic } from "../../test/support/openapi.ts";
import { run, startProcess } from "../../test/support/process.ts";
import { scratchFolder } from "../../test/support/scratch.ts";

const command = [join(import.meta.dirname, "../main.ts"), "simulator"];

test("caphz simulator prints its address, obeys its flags and logs requests", async () => {
  const simulator = startProcess(process.execPath, [
    ...command,
    "--token=abc",
    "--ssh-keys=me",
    "--sold-out=cx23@fsn1",
  ]);
  onTestFinished(() => simulator.stop());
  await simulator.waitUntil(() => simulator.logs().includes("export HCLOUD_TOKEN=abc"));
  const [, endpoint] = /HCLOUD_ENDPOINT=(http:\/\/127\.0\.0\.1:\d+\/v1)/.exec(simulator.logs());
  for (const location of ["fsn1", "nbg1"]) {
    await fetch(`${endpoint}/servers`, {
      method: "POST",
      headers: { Authorization: "Bearer abc", "Content-Type": "application/json" },
      body: JSON.stringify({ name: "web", server_type: "cx23", image: "debian-12", location, ssh_keys: ["me"] }),
    });
  }
  expect(await simulator.stop("SIGTERM")).toBe(0);
  expect(simulator.logs()).toMatch(/412 POST +\/servers web resource_unavailable\n.* 201 POST +\/servers web\n/);
});

test("an unknown sold-out type stops the start with one line", async () => {
  await expect(run(process.execPath, [...command, "--sold-out=cx99"])).rejects.toThrow(
    /:\nerror: The catalogue has no server type "cx99" in any location.\n$/,
  );
});

test("Hetzner's hcloud command lists, creates and deletes", async ({ skip }) => {
  skip(spawnSync("hcloud", ["version"]).error !== undefined, "hcloud is not installed");
  const simulator = await startSimulator({ bootMs: 20, actionMs: 2 });
  onTestFinished(() => simulator.close());
  const traffic = validateTraffic(simulator);
  const project = simulator.addProject({ sshKeys: ["me"] });
  const env = {
    HCLOUD_ENDPOINT: simulator.url,
    HCLOUD_TOKEN: project.token,
    HCLOUD_CONFIG: join(scratchFolder("hcloud"), "cli.toml"),
  };
  const hcloud = (line) => run("hcloud", ["--poll-interval=10ms", ...line.split(" ")], { env });

  expect(await hcloud("server-type list")).toContain("cax11");
  expect(await hcloud("image list")).toContain("ubuntu-24.04");
  await hcloud("network create --name net --ip-range 10.0.0.0/16");
  await hcloud("network add-subnet net --type cloud --network-zone eu-central --ip-range 10.0.1.0/24");
  await hcloud("firewall create --name wall");
  await hcloud("firewall add-rule wall --direction in --protocol tcp --port 22 --source-ips 0.0.0.0/0");
  await hcloud("placement-group create --name group --type spread");
  await hcloud(
    "server create --name web --type cx23 --image ubuntu-24.04 --location fsn1 --ssh-key me --network net --firewall wall --placement-group group --label role=web",
  );
  await hcloud("load-balancer create --name lb --type lb11 --location fsn1");
  await hcloud("load-balancer attach-to-network lb --network net");
  await hcloud("load-balancer add-service lb --protocol tcp --listen-port 80 --destination-port 8080");
  await hcloud("load-balancer add-target lb --server web --use-private-ip");
  expect(await hcloud("server list -l role=web")).toMatch(/web +running .* 10\.0\.1\.1 \(net\)/);
  expect(await hcloud("load-balancer list")).toMatch(/lb .*127\..* lb11 /);

  for (const item of ["load-balancer lb", "server web", "firewall wall", "placement-group group", "network net"]) {
    await hcloud(item.replace(" ", " delete "));
  }
  expect(project.leftovers()).toEqual([]);
  expect(traffic.violations.filter((violation) => violation.includes(" reply: "))).toEqual([]);
});
