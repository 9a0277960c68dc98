/** The part of a host's name that every spelling of it shares: `worker-a` for `Worker-A.example.com`. */
export function shortHostName(name: string): string {
  return name.toLowerCase().split(".", 1)[0] ?? "";
}

/** Whether two names are the same but for case, or one is the other with a domain after it. */
export function mayBeSameHost(one: string, other: string): boolean {
  const [a, b] = [`${one.toLowerCase()}.`, `${other.toLowerCase()}.`];
  return a.startsWith(b) || b.startsWith(a);
}
