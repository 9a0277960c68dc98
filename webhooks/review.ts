import type { JsonObject } from "../api/json.ts";
import { isRecord } from "../lib/json.ts";

/** A request that no API server would send. fastify answers with statusCode. */
export class MalformedReview extends Error {
  readonly code = "malformed_review";
  readonly statusCode = 400;
}

/** Checks the envelope that both kinds of review share, and wraps the answer in the same one. */
export function answerReview(
  body: unknown,
  envelope: { apiVersion: string; kind: string },
  answer: (request: JsonObject) => JsonObject,
): JsonObject {
  if (!isRecord(body) || body.apiVersion !== envelope.apiVersion || body.kind !== envelope.kind) {
    throw new MalformedReview(`The body must be of kind ${envelope.kind} and apiVersion ${envelope.apiVersion}`);
  }
  const { request } = body;
  if (!isRecord(request) || typeof request.uid !== "string") throw new MalformedReview("request.uid is missing");
  if (isDeeperThan(request, MAX_DEPTH)) throw new MalformedReview(`request is nested more than ${MAX_DEPTH} deep`);
  return { ...envelope, response: { uid: request.uid, ...answer(request) } };
}

/** Far beyond any object of ours, and far below what overflows the stack when it is copied. */
export const MAX_DEPTH = 100;

function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((child) => isDeeperThan(child, depth - 1));
}
