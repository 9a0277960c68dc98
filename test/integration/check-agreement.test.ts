// caphz check must accept and refuse what kubectl, the API server and the webhooks together do.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { GROUP, PLURALS } from "../../api/names.ts";
import { findSources } from "../../inspect/index.ts";
import { readManifests } from "../../inspect/check/manifests.ts";
import { checkText, sampleCluster } from "../support/check.ts";
import { test } from "../support/fixtures.ts";
import { expandedFlavors } from "../support/flavors.ts";
import { parseManifests } from "../support/manifests.ts";

const published = join(import.meta.dirname, "../../../shared/manifests");
/** For a longer search: CAPHZ_MUTATIONS=5000 CAPHZ_SEED=2. */
const MUTATIONS = Number(process.env.CAPHZ_MUTATIONS ?? 200);
const VALUES = [
  null,
  "",
  "x",
  "Not Valid!",
  "10.0.0.0/33",
  "6443",
  0,
  -1,
  1.5,
  70_000,
  2 ** 31,
  true,
  false,
  [],
  [null],
  ["x"],
  [{}],
  {},
  { a: 1 },
];

function seeded(seed) {
  return (count) => Math.floor(((seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32) * count);
}

function* slots(parent) {
  for (const [key, value] of Object.entries(parent)) {
    yield [parent, key];
    if (typeof value === "object" && value !== null) yield* slots(value);
  }
}

function mutate(original, pick) {
  const object = structuredClone(original);
  // These three choose the URL.
  const all = [...slots(object)].filter(
    ([parent, key]) =>
      !(parent === object && ["kind", "apiVersion"].includes(key)) &&
      !(parent === object.metadata && key === "namespace"),
  );
  const [parent, key] = all[pick(all.length)];
  const value = parent[key];
  const change = pick(6);
  if (Array.isArray(parent) && change < 2) parent.splice(Number(key), 1, ...(change ? [value, value] : []));
  else if (change < 2) {
    delete parent[key];
    if (change) parent[pick(2) ? `${key}s` : key.toUpperCase()] = value;
  } else parent[key] = change === 2 && typeof value === "string" ? value.toUpperCase() : VALUES[pick(VALUES.length)];
  return object;
}

async function serverVerdict(kube, namespace, body) {
  const scope = body.kind === "HetznerClusterIdentity" ? "" : `/namespaces/${namespace}`;
  const request = {
    method: "POST",
    path: `/apis/${body.apiVersion}${scope}/${PLURALS[body.kind]}`,
    query: { dryRun: "All", fieldValidation: "Strict" },
    body,
  };
  try {
    await kube.request(request);
    return "";
  } catch (error) {
    if (![400, 403, 422].includes(error.status)) throw error;
    return error.message;
  }
}

async function expectAgreement(kube, namespace, texts) {
  const originals = texts
    .flatMap(parseManifests)
    .filter(({ apiVersion, kind }) => apiVersion.startsWith(GROUP) && kind in PLURALS);
  for (const { metadata } of originals) metadata.namespace = namespace;
  const pick = seeded(Number(process.env.CAPHZ_SEED ?? 1));
  const objects = [
    ...originals,
    ...Array.from({ length: MUTATIONS }, () => mutate(originals[pick(originals.length)], pick)),
  ];
  const verdicts = [];
  for (let start = 0; start < objects.length; start += 10) {
    const batch = objects.slice(start, start + 10).map(async (object) => {
      const { findings } = await checkText(JSON.stringify(object));
      const ours = findings.filter(
        ({ severity, stage }) => severity === "error" && ["syntax", "admission"].includes(stage),
      );
      return {
        object: JSON.stringify(object),
        server: await serverVerdict(kube, namespace, object),
        check: ours.map(({ field, message }) => `${field} ${message}`).join(),
      };
    });
    verdicts.push(...(await Promise.all(batch)));
  }

  expect(verdicts.filter(({ server, check }) => Boolean(server) !== Boolean(check))).toEqual([]);
  const refused = verdicts.filter(({ server }) => server).length;
  expect(Math.min(refused, verdicts.length - refused)).toBeGreaterThan(MUTATIONS / 10);
}

test("agrees with the API server on our flavors and on mutations of them", async ({ kube, namespace }) => {
  await expectAgreement(kube, namespace, [sampleCluster, ...(await expandedFlavors()).values()]);
});

test("agrees with the API server on published manifests and on mutations of them", async ({
  kube,
  namespace,
  skip,
}) => {
  skip(!existsSync(published), "../shared/manifests is absent");
  const texts = readdirSync(published)
    .filter((name) => name.endsWith(".yaml"))
    .map((name) => readFileSync(join(published, name), "utf8"));
  await expectAgreement(kube, namespace, texts);
});

const words =
  `y N yes Off on tRuE ~ Null 010 0o10 08 0x1F 0b11 -0x1 1_000 +1 1e3 1.0 .5 1. 1e 1:30 2024-01-02 2024-01-02T03:04:05Z 1.2.3 - _1 0_7 = 1e999`
    .split(" ")
    .filter((word) => word !== "-");
const tricky = `\ufeff# a comment
apiVersion: example.com/v1
kind: Thing
metadata: {name: a}
words:
${words.map((word) => `- ${word}`).join("\n")}
keys: {y: a, 010: b, 1.5: c, "n": d}
tags: [!!str 1, !!int "2", !!binary aGk=, !other 3, "yes"]
one: &one {a: 1, b: 1}
two: &two {b: 2, c: 2}
merged: [{<<: [*one, *two], a: 0}, {a: 0, <<: *one}]
twice: 1
twice: 2
tight: "a"#comment
loose:
  list: [
"a",
  {b: 1,
c: 2}
]
  quoted: "a
b

  c"
text: |+
  a

--- # more
apiVersion: v1
kind: List
items:
- {apiVersion: example.com/v1, kind: Thing, metadata: {name: b}, folded: a
    b}
---
apiVersion: example.com/v1
kind: Thing
metadata: {name: c}
last: |
  no newline follows`;

test("reads YAML's corners into the same values as kubectl", async ({ kubectl }) => {
  for (const input of [tricky, tricky.replaceAll("\n", "\r\n")]) {
    const printed = await kubectl(["label", "--local", "-f", "-", "absent-", "-o", "json"], { input });
    const theirs = JSON.parse(`[${printed.replaceAll(/^\}\n\{/gm, "},{")}]`);
    const [source] = await findSources(["-"], [Buffer.from(input)]);
    const ours = (await readManifests(source, "default", [])).map(({ object }) => object);

    expect(ours).toHaveLength(3);
    expect(ours).toEqual(theirs.map((object) => ({ ...object, metadata: { name: object.metadata.name } })));
  }
});
