import { expect, onTestFinished, test } from "vitest";
import { startSimulator } from "../../simulator/index.ts";
import { checkText, edited, sampleCluster } from "../../test/support/check.ts";
import { connectCloud } from "../connect.ts";
import { KNOWN_TYPES } from "./server-types.ts";

const said = ({ findings }) =>
  findings.map(
    ({ severity, field, message, fix }) =>
      `${severity} ${field.replace("spec.template.spec.", "")}: ${message} | ${fix}`,
  );
const workers = (...lines) => edited("type: cx33", lines.join("\n      "));

async function aCloud() {
  const simulator = await startSimulator();
  onTestFinished(() => simulator.close());
  const project = simulator.addProject({ sshKeys: ["laptop"] });
  return { project, cloud: connectCloud(project.token, simulator.url) };
}

test.for([
  ["{ enableIPv4: false, enableIPv6: false }", /^warning publicNetwork: .*private network/],
  ["{ enableIPv4: false }", /^warning publicNetwork.enableIPv4: .*private network/],
])("the public network %s gets a warning only where a cluster may lack a private one", async ([value, warning]) => {
  const text = workers("type: cx33", `publicNetwork: ${value}`);
  const other = sampleCluster
    .split("---\n")
    .slice(0, 5)
    .join("---\n")
    .replaceAll("prod", "other")
    .replace("enabled: true", "enabled: false");

  expect(said(await checkText(text))).toEqual([]);
  for (const lacking of [
    edited("enabled: true", "enabled: false", text),
    text.split("---\n").at(-1),
    `${text}---\n${other}`,
  ])
    expect(said(await checkText(lacking))).toContainEqual(expect.stringMatching(warning));
});

test.for([
  [
    ["type: ccx43", "fallbackTypes: [ccx33, ccx13]"],
    /^warning fallbackTypes\[1\]: ccx13 \(2 cores, 8 GB\) would stand in for ccx43 \(16 cores, 64 GB\)/,
  ],
  [
    ["type: ccx43", "requirements: { minMemoryGB: 8 }"],
    /^warning requirements: \w+ \(\d cores, 8 GB\) would stand in for ccx43/,
  ],
])("a fallback of less than half the size is named, with or without a token: %s", async ([lines, finding]) => {
  const { cloud } = await aCloud();
  for (const options of [{}, { cloud }])
    expect(said(await checkText(workers(...lines), options))).toEqual([expect.stringMatching(finding)]);
});

test.for([
  [["type: cxp32", "fallbackTypes: [cx33]"], "type", "cpx32"],
  [["type: cpx33", "fallbackTypes: [cx33]"], "type", "cpx32"],
  [["type: cx33", "fallbackTypes: [cpx332]"], "fallbackTypes[0]", "cpx32"],
  [["type: cx333", "requirements: { minCPU: 4, minMemoryGB: 8 }"], "type", "cx33"],
] as const)("a fallback does not hide a misspelt type: %s", async ([lines, field, meant]) => {
  const { cloud } = await aCloud();
  const fix = `Did you mean "${meant}"?`;
  const at = { field: `spec.template.spec.${field}`, fix };
  expect((await checkText(workers(...lines), { cloud })).findings).toMatchObject([{ ...at, severity: "error" }]);
  expect((await checkText(workers(...lines))).findings).toMatchObject([{ ...at, severity: "warning" }]);
});

test.for([
  ["cpx21", 'Did you mean "cpx22"?'],
  ["cx21", 'Did you mean "cx23"?'],
  ["ccx32", 'Did you mean "ccx33"?'],
  ["cx11", expect.stringMatching(/^Use a current type, such as (cx\d\d(, |$))+$/)],
])("the retired type %s leads to a type of its own family", async ([type, fix]) => {
  const { cloud } = await aCloud();
  expect((await checkText(workers(`type: ${type}`), { cloud })).findings).toMatchObject([{ severity: "error", fix }]);
});

test("the sizes that are used without a token are those of the simulator's types", async () => {
  const { project } = await aCloud();
  const { server_types: types } = project.asUser("GET", "/server_types?per_page=50");
  expect(types.length).toBeGreaterThan(15);
  expect(KNOWN_TYPES).toEqual(
    expect.arrayContaining(types.map(({ name, cores, memory, cpu_type }) => ({ name, cores, memory, cpu_type }))),
  );
});

test("the network zone follows the regions while it is left at its default", async () => {
  const { cloud } = await aCloud();
  const overseas = sampleCluster.replaceAll(/fsn1(, nbg1)?|hel1/g, "sin").replace("cx33", "cpx32");
  const misplaced = edited("enabled: true", "enabled: true\n    networkZone: us-east", overseas);

  expect([said(await checkText(overseas)), said(await checkText(overseas, { cloud }))]).toEqual([[], []]);
  expect(said(await checkText(misplaced, { cloud }))).toContainEqual(
    expect.stringMatching(/sin is in network zone ap-southeast, not "us-east"/),
  );
});

test("a pool of more replicas than the manager takes is named", async () => {
  const pool = (replicas) =>
    edited(
      "replicas: 2",
      `replicas: ${replicas}`,
      edited("kind: MachineDeployment", "kind: MachinePool", edited("enabled: true", "enabled: false")),
    );
  const errorsOf = async (text) => said(await checkText(text)).filter((line) => line.startsWith("error"));

  expect(await errorsOf(pool(5000))).toEqual([]);
  expect(await errorsOf(pool(5001))).toEqual([
    expect.stringMatching(/^error spec.replicas: 5001 machines are too many: a MachinePool may have 5000/),
  ]);
});
