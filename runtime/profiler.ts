import type { IncomingMessage } from "node:http";
import { Session } from "node:inspector/promises";
import { getHeapSnapshot } from "node:v8";
import { sleep, systemClock } from "../lib/clock.ts";
import { type Handler, notFound, type Reply } from "./http-server.ts";

const contentType = "application/json";
const longestSeconds = 600;
const index = `Open these in Chrome DevTools:
/debug/pprof/profile?seconds=30  where CPU time goes (.cpuprofile)
/debug/pprof/allocs?seconds=30   what was allocated in that time and is still held (.heapprofile)
/debug/pprof/heap                the whole heap, credentials included (.heapsnapshot); from loopback only
`;

/** Serves V8 profiles under the paths of Go's pprof, one at a time. */
export function profilerHandler(): Handler {
  let busy = false;
  return async ({ pathname, searchParams }, request) => {
    if (/^\/(debug\/pprof\/?)?$/.test(pathname)) return { status: 200, body: index };
    if (pathname === "/debug/pprof/heap") return heapSnapshot(request);
    if (pathname !== "/debug/pprof/profile" && pathname !== "/debug/pprof/allocs") return notFound;
    const seconds = Number(searchParams.get("seconds") ?? 30);
    if (!(seconds > 0 && seconds <= longestSeconds)) {
      return { status: 400, body: `seconds must be above 0 and at most ${longestSeconds}\n` };
    }
    if (busy) return { status: 409, body: "A profile is being taken already.\n" };
    busy = true;
    const session = new Session();
    const left = new AbortController();
    const leave = (): void => left.abort();
    request.socket.once("close", leave);
    try {
      session.connect();
      const record = pathname.endsWith("profile") ? recordCpu : recordAllocations;
      const profile = await record(session, () => sleep(systemClock, seconds * 1000, left.signal));
      return { status: 200, body: JSON.stringify(profile), contentType };
    } finally {
      request.socket.off("close", leave);
      session.disconnect();
      busy = false;
    }
  };
}

async function recordCpu(session: Session, wait: () => Promise<void>): Promise<object> {
  await session.post("Profiler.enable");
  await session.post("Profiler.start");
  await wait();
  return (await session.post("Profiler.stop")).profile;
}

async function recordAllocations(session: Session, wait: () => Promise<void>): Promise<object> {
  await session.post("HeapProfiler.startSampling");
  await wait();
  return (await session.post("HeapProfiler.stopSampling")).profile;
}

/** A snapshot holds every token in memory. The Host header keeps out a web page whose name resolves to loopback. */
function heapSnapshot({ socket, headers }: IncomingMessage): Reply {
  const localPeer = /^(::1$|(::ffff:)?127\.)/.test(socket.remoteAddress ?? "");
  const localName = /^(localhost|\[::1\]|127(\.\d+){3})(:\d+)?$/.test(headers.host ?? "");
  if (localPeer && localName) return { status: 200, body: getHeapSnapshot(), contentType };
  return { status: 403, body: "A heap snapshot holds credentials. Ask on localhost, with kubectl port-forward.\n" };
}
