import { subscribe } from "node:diagnostics_channel";
import type { ClientRequest } from "node:http";
import type { Clock } from "../../lib/clock.ts";

const TICK_MS = 15;
const SPEED = { idle: 80, busy: 4 };
/** A stall of this process counts for no more than this. */
const LONGEST_TICK_MS = 25;

/** The clock that slows down for requests to each host and port. */
const clocksByHost = new Map<unknown, ElasticClock>();

subscribe("http.client.request.created", (message) => {
  const { request } = message as { request: ClientRequest };
  const clock = clocksByHost.get(request.getHeader("host"));
  void clock?.slowDuring(new Promise((resolve) => request.on("response", resolve).on("close", resolve)));
});

/**
 * A fast clock that slows down while a request waits for its reply. A schedule then plays out much the same on a busy
 * machine as on a quiet one.
 */
export class ElasticClock implements Clock {
  readonly #timers = new Set<{ dueMs: number; callback: () => void }>();
  readonly #ticker = setInterval(() => this.#tick(), TICK_MS);
  #nowMs = Date.now();
  #readAt = performance.now();
  #allowanceMs = LONGEST_TICK_MS;
  #waits = 0;

  now(): number {
    const at = performance.now();
    const elapsedMs = Math.min(at - this.#readAt, this.#allowanceMs);
    this.#allowanceMs -= elapsedMs;
    this.#readAt = at;
    this.#nowMs += elapsedMs * (this.#waits > 0 ? SPEED.busy : SPEED.idle);
    return Math.floor(this.#nowMs);
  }

  wallTime(): number {
    return this.now();
  }

  setTimer(delayMs: number, callback: () => void): () => void {
    const timer = { dueMs: this.now() + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.setTimer(delayMs, resolve));
  }

  async slowDuring<T>(task: Promise<T>): Promise<T> {
    this.now();
    this.#waits += 1;
    try {
      return await task;
    } finally {
      this.now();
      this.#waits -= 1;
    }
  }

  /** Slows down for every request that this process sends there, from the moment that it is made. */
  slowForRequestsTo(url: string): void {
    clocksByHost.set(new URL(url).host, this);
  }

  stop(): void {
    for (const [host, clock] of clocksByHost) if (clock === this) clocksByHost.delete(host);
    clearInterval(this.#ticker);
  }

  #tick(): void {
    const nowMs = this.now();
    this.#allowanceMs = LONGEST_TICK_MS;
    const due = [...this.#timers].filter(({ dueMs }) => dueMs <= nowMs).toSorted((a, b) => a.dueMs - b.dueMs);
    for (const timer of due) if (this.#timers.delete(timer)) timer.callback();
  }
}
