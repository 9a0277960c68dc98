import { renderTemplates } from "../../scripts/templates.ts";
import { templateVariables } from "./local-template.ts";

/** Every shipped flavor by file name, its variables filled in without clusterctl. A topology comes with its class. */
export async function expandedFlavors(): Promise<Map<string, string>> {
  const values: Record<string, string> = {
    ...templateVariables,
    CLUSTER_NAME: "prod",
    NAMESPACE: "default",
    CONTROL_PLANE_MACHINE_COUNT: "3",
    WORKER_MACHINE_COUNT: "2",
  };
  const expand = (text: string): string =>
    text.replaceAll(/\$\$|\$\{(\w+)(?::=([^}]*))?\}/g, (_, name?: string, fallback?: string) =>
      name === undefined ? "$" : (fallback ?? values[name] ?? name.toLowerCase().replaceAll("_", "-")),
    );
  const files = await renderTemplates();
  const withClass = (text: string): string => {
    const name = /classRef:\s+name: (\S+)/.exec(text)?.[1];
    return name ? `${files.get(`clusterclass-${name}.yaml`)}---\n${text}` : text;
  };
  const flavors = [...files].filter(([name]) => name.startsWith("cluster-template"));
  return new Map(flavors.map(([name, text]) => [name, expand(withClass(text))]));
}
