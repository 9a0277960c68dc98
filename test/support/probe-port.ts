import { connect, type TcpNetConnectOpts } from "node:net";

/** A port with no listener is `refused`. One behind a firewall that drops packets is `silent`. */
export function probePort(target: TcpNetConnectOpts, timeoutMs: number): Promise<"open" | "refused" | "silent"> {
  const socket = connect({ ...target, timeout: timeoutMs });
  return new Promise<"open" | "refused" | "silent">((resolve) => {
    socket.on("connect", () => resolve("open"));
    socket.on("error", () => resolve("refused"));
    socket.on("timeout", () => resolve("silent"));
  }).finally(() => socket.destroy());
}
