const unitsMs: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};

/** Reads a duration in Go's syntax, such as `90s` or `1h30m`, as milliseconds. Undefined when it is not one. */
export function parseDuration(text: string): number | undefined {
  let rest = text.replace(/^[+-]/, "");
  if (rest === "0") return 0;
  let totalMs = 0;
  do {
    const [term, amount, unit = ""] = /^(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/.exec(rest) ?? [];
    if (term === undefined) return undefined;
    totalMs += Number(amount) * (unitsMs[unit] ?? NaN);
    rest = rest.slice(term.length);
  } while (rest !== "");
  if (!Number.isFinite(totalMs)) return undefined;
  return text.startsWith("-") ? -totalMs : totalMs;
}

/** Writes a duration in Go's syntax, without its zero parts: `1h30m`, `45s`, `250ms`. */
export function formatDuration(durationMs: number): string {
  const ms = Math.round(durationMs);
  if (ms < 0) return `-${formatDuration(-ms)}`;
  if (ms < 1000) return ms === 0 ? "0s" : `${ms}ms`;
  const parts = { h: Math.floor(ms / 3_600_000), m: Math.floor(ms / 60_000) % 60, s: (ms % 60_000) / 1000 };
  return Object.entries(parts)
    .map(([unit, amount]) => (amount === 0 ? "" : `${amount}${unit}`))
    .join("");
}
