import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { run, startProcess } from "../support/process.ts";
import { scratchFolder } from "../support/scratch.ts";

const root = join(import.meta.dirname, "../..");
const env = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_update_notifier: "false" };

async function expectWorkingInstall(source, ...flags) {
  const cwd = scratchFolder("prefix");
  await run("npm", ["install", "--global", `--prefix=${cwd}`, ...flags, source], { cwd, env, timeoutMs: 600_000 });

  const program = join(cwd, "bin/caphz");
  expect(readdirSync(join(cwd, "lib/node_modules/caphz"))).not.toContain("node_modules");
  expect(await run(program, ["--version"], { cwd })).toContain(manifest.version);
  // A subcommand's code is a file of its own, which is loaded only now.
  const simulator = startProcess(program, ["simulator", "--token=packaged"]);
  try {
    await simulator.waitUntil(() => simulator.logs().includes("HCLOUD_TOKEN"));
    const [url] = /http:\/\/127\.0\.0\.1:\d+\/v1/.exec(simulator.logs());
    expect((await fetch(`${url}/servers`, { headers: { authorization: "Bearer packaged" } })).status).toBe(200);
  } finally {
    await simulator.stop();
  }
}

test("the package works outside the checkout when installed from a tarball", async () => {
  const folder = scratchFolder("tarball");
  await run("npm", ["pack", "--ignore-scripts", `--pack-destination=${folder}`], { cwd: root, env });

  await expectWorkingInstall(join(folder, `caphz-${manifest.version}.tgz`));
});

test("the package works outside the checkout when installed from a git URL", async () => {
  const cwd = scratchFolder("repository");
  const listed = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: root });
  for (const file of listed.split("\0").filter((name) => name && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(cwd, file));
  }
  const settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Snapshot"]]) {
    await run("git", [...settings, ...args], { cwd });
  }

  await expectWorkingInstall(`git+file://${cwd}`, "--install-links");
});
