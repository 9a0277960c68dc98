// Reads and writes a seed's objects in the etcd of the tests' own API server, as a snapshot and its restore would.
// Unlike the API, that keeps UIDs and status, and asks neither finalizers nor webhooks.
import type { Resource } from "../../runtime/index.ts";
import type { ApiServer } from "../support/api-server.ts";

/** Values by key, both in base64. */
export type Backup = ReadonlyMap<string, string>;

interface Reply {
  header: { revision: string };
  responses?: { response_range: { kvs?: { key: string; value: string }[] } }[];
}

/** The kinds that the API server does not keep under their group and plural. */
const FOLDERS: Record<string, string> = { services: "services/specs", nodes: "minions" };

/** One seed's objects of some kinds: those in its namespace, and those without one whose name starts with it. */
export class Store {
  readonly #url: string;
  readonly #ranges: { key: string; range_end: string }[];

  constructor({ url, prefix }: ApiServer["etcd"], namespace: string, kinds: readonly Resource[]) {
    this.#url = url;
    this.#ranges = kinds.map(({ group, plural, namespaced }) => {
      const start = [prefix, group, FOLDERS[plural] ?? plural, namespace].filter(Boolean).join("/");
      // A range ends before the character that follows the separator.
      return { key: btoa(start + (namespaced ? "/" : "-")), range_end: btoa(start + (namespaced ? "0" : ".")) };
    });
  }

  async backUp(): Promise<Backup> {
    const { responses = [] } = await this.#call("txn", { success: this.#ranges.map((it) => ({ request_range: it })) });
    return new Map(responses.flatMap((each) => each.response_range.kvs ?? []).map(({ key, value }) => [key, value]));
  }

  /** Resolves to the revision that holds the result. The API server expects each change in a revision of its own. */
  async restore(backup: Backup): Promise<number> {
    const present = await this.backUp();
    for (const key of present.keys()) if (!backup.has(key)) await this.#call("deleterange", { key });
    for (const [key, value] of backup) if (present.get(key) !== value) await this.#call("put", { key, value });
    return Number((await this.#call("txn", {})).header.revision);
  }

  async clear(): Promise<void> {
    await this.restore(new Map());
  }

  async #call(method: string, body: object): Promise<Reply> {
    const reply = await fetch(`${this.#url}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(`etcd refused a ${method}: ${await reply.text()}`);
    return (await reply.json()) as Reply;
  }
}
