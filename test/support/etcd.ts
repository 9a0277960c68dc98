import { useKubernetes } from "../../scripts/tools.js";
import { freePort } from "./ports.ts";
import { startProcess } from "./process.ts";
import { scratchFolder } from "./scratch.ts";

export interface Etcd {
  readonly url: string;
  stop(): Promise<void>;
}

export async function startEtcd(): Promise<Etcd> {
  await useKubernetes();
  const url = `http://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const etcd = startProcess("etcd", [
    `--data-dir=${scratchFolder("etcd-data")}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    "--unsafe-no-fsync",
    "--log-level=error",
  ]);
  await etcd.waitUntil(async () => (await fetch(`${url}/health`, { signal: AbortSignal.timeout(5000) })).ok);
  return { url, stop: () => etcd.stop().then(() => undefined) };
}
