/** Writes the CRDs, the webhook configurations and the field reference. With --check, fails if any is stale. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { stringify } from "yaml";
import { customResourceDefinition } from "../api/crd.ts";
import { KINDS } from "../api/families.ts";
import type { JsonObject } from "../api/json.ts";
import { GROUP, PLURALS, STORAGE_VERSION, VERSIONS } from "../api/names.ts";
import { admissionPath, CONVERSION_PATH } from "../webhooks/paths.ts";
import { conditionsPage } from "./condition-reference.ts";
import { GENERATED_NOTE, referencePages } from "./field-reference.ts";

const CRD_FOLDER = "config/crd/bases";

function toYaml(...documents: JsonObject[]): string {
  const options = { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return `# ${GENERATED_NOTE}\n${documents.map((document) => stringify(document, options)).join("---\n")}`;
}

/** kustomize fills in the final name and namespace. */
function clientConfig(path: string): JsonObject {
  return { service: { name: "webhook-service", namespace: "system", path } };
}

function webhookConfiguration(type: "Mutating" | "Validating"): JsonObject {
  const [action, prefix] =
    type === "Mutating" ? (["mutate", "default"] as const) : (["validate", "validation"] as const);
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: `${type}WebhookConfiguration`,
    metadata: { name: `${type.toLowerCase()}-webhook-configuration` },
    webhooks: KINDS.map(({ kind }) => ({
      name: `${prefix}.${kind.toLowerCase()}.${GROUP}`,
      admissionReviewVersions: ["v1"],
      clientConfig: clientConfig(admissionPath(action, STORAGE_VERSION, kind)),
      failurePolicy: "Fail",
      matchPolicy: "Equivalent",
      sideEffects: "None",
      // Both versions arrive unconverted, so that a refusal names the field as its writer spelled it.
      rules: [
        { apiGroups: [GROUP], apiVersions: VERSIONS, operations: ["CREATE", "UPDATE"], resources: [PLURALS[kind]] },
      ],
    })),
  };
}

function generatedFiles(): Map<string, string> {
  const crds = KINDS.map((info) => ({ name: `${PLURALS[info.kind]}.yaml`, info }));
  const index = {
    apiVersion: "kustomize.config.k8s.io/v1beta1",
    kind: "Kustomization",
    resources: crds.map(({ name }) => name),
  };
  const files = new Map([
    [`${CRD_FOLDER}/kustomization.yaml`, toYaml(index)],
    ["config/webhook/manifests.yaml", toYaml(webhookConfiguration("Mutating"), webhookConfiguration("Validating"))],
  ]);
  for (const { name, info } of crds) {
    files.set(`${CRD_FOLDER}/${name}`, toYaml(customResourceDefinition(info, clientConfig(CONVERSION_PATH))));
  }
  for (const [name, text] of referencePages()) files.set(`docs/reference/${name}`, text);
  files.set("docs/conditions.md", conditionsPage());
  return files;
}

const { check, root } = new Command("generate")
  .option("--check", "change nothing, and fail if a generated file is stale")
  .option("--root <folder>", "the checkout to work on", join(import.meta.dirname, ".."))
  .parse()
  .opts<{ check?: boolean; root: string }>();

const files = generatedFiles();
const crdFiles = existsSync(join(root, CRD_FOLDER)) ? readdirSync(join(root, CRD_FOLDER)) : [];
for (const name of new Set([...files.keys(), ...crdFiles.map((file) => `${CRD_FOLDER}/${file}`)])) {
  const [path, wanted] = [join(root, name), files.get(name)];
  if (existsSync(path) && readFileSync(path, "utf8") === wanted) continue;
  if (check) {
    console.error(`${name} is stale. Run: npm run generate`);
    process.exitCode = 1;
  } else if (wanted === undefined) {
    rmSync(path);
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, wanted);
  }
}
