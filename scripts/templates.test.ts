import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { parseManifests } from "../test/support/manifests.ts";
import { renderTemplates } from "./templates.ts";

const templates = await renderTemplates();
const objects = [...templates.values()].flatMap(parseManifests);
const kubeadmConfigs = objects
  .filter(({ kind }) => kind.startsWith("Kubeadm"))
  .map(({ spec }) => spec.template?.spec ?? spec)
  .map((spec) => spec.kubeadmConfigSpec ?? spec);
const executables = kubeadmConfigs.flatMap(({ files }) => files).filter(({ permissions }) => permissions === "0755");
const scripts = [...new Set(executables.map(({ content }) => content))];

test("every kubeadm node of every flavor gets the install script", () => {
  const installers = kubeadmConfigs.map(
    ({ files }) => files.find(({ path }) => path.endsWith("/install-node")).content,
  );

  expect([...new Set(installers)]).toEqual([expect.stringMatching(/^#!\/bin\/bash\n/)]);
});

test("no script holds anything that clusterctl or cloud-init's Jinja would replace", () => {
  expect(scripts.length).toBeGreaterThan(1);
  for (const script of scripts) expect(script).not.toMatch(/\$[{$]|\{[{%#]/);
});

test("the scripts pass shellcheck", ({ skip }) => {
  for (const input of scripts) {
    const result = spawnSync("shellcheck", ["-"], { input, encoding: "utf8" });
    skip(result.error !== undefined, "shellcheck is not installed");

    expect({ status: result.status, findings: result.stdout }).toEqual({ status: 0, findings: "" });
  }
});

test("F27: no template sets a field that a controller fills in", () => {
  expect([...templates.values()].join("")).not.toMatch(/\b(controlPlaneEndpoint|clusterID|providerID(List)?):/);
});

test("a class has no clusterctl variable and no namespace", () => {
  expect(templates.get("clusterclass-hetzner-kubeadm.yaml")).not.toMatch(/\$\{|namespace:/);
});
