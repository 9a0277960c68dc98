import { type Finding, refuse } from "../../api/finding.ts";
import { isClusterApiGroup, walk } from "./fields.ts";
import type { Manifest } from "./problem.ts";

/** Where `${...}` may well be meant for a shell, systemd or another program on the server. */
const FOR_THE_SERVER = /commands|\.files\[|content|ignition|patches|\.data\b|extraArgs|annotations/i;

export function variablesIn(text: string): string[] {
  return [...new Set(Array.from(text.matchAll(/(?<!\$)\$\{([A-Za-z_]\w*)/g), ([, name = ""]) => name))];
}

export function unexpanded(names: readonly string[]): Pick<Finding, "message" | "fix"> {
  return {
    message: `${names.map((name) => `\${${name}}`).join(", ")} ${names.length === 1 ? "is" : "are"} not expanded`,
    fix: "Check the output of clusterctl generate or envsubst, not the template",
  };
}

export function* checkVariables({ object, group }: Manifest): Generator<Finding> {
  const isClusterApi = isClusterApiGroup(group);
  for (const [field, value] of walk(object, "")) {
    const matters = isClusterApi ? !FOR_THE_SERVER.test(field) : /^metadata\.name(space)?$/.test(field);
    const names = matters && typeof value === "string" ? variablesIn(value) : [];
    if (names.length === 0) continue;
    const { message, fix } = unexpanded(names);
    yield refuse(field, message, fix);
  }
}
