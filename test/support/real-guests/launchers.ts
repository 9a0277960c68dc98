import { readFileSync } from "node:fs";

/** npm, its shell and scripts/run.js. */
const MOST_LAUNCHERS = 3;

/** The IDs of this process's ancestors up to npm, or none if npm did not start it. */
function launchers(): number[] {
  const found: number[] = [];
  for (let pid = process.ppid; pid > 1 && found.length < MOST_LAUNCHERS;) {
    const status = readFileSync(`/proc/${pid}/status`, "utf8");
    found.push(pid);
    if (/^Name:\tnpm\b/m.test(status)) return found;
    pid = Number(/^PPid:\t(\d+)/m.exec(status)?.[1]);
  }
  return [];
}

/** A killed npm passes no signal on, so this process would run on with nobody to end it. */
export function onLauncherEnd(listener: () => void): void {
  const atStart = launchers().join();
  const isOrphaned = (): boolean => {
    try {
      return launchers().join() !== atStart;
    } catch {
      return true;
    }
  };
  if (atStart) setInterval(() => isOrphaned() && listener(), 500).unref();
}
