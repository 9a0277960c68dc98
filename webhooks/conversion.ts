import { findVersion } from "../api/families.ts";
import { ConversionError, convert } from "../api/index.ts";
import type { JsonObject } from "../api/json.ts";
import { isRecord } from "../lib/json.ts";
import { answerReview, MalformedReview } from "./review.ts";

const ENVELOPE = { apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview" };

export function reviewConversion(body: unknown): JsonObject {
  return answerReview(body, ENVELOPE, ({ objects, desiredAPIVersion }) => {
    if (!Array.isArray(objects) || !objects.every(isRecord) || typeof desiredAPIVersion !== "string") {
      throw new MalformedReview("request needs desiredAPIVersion and a list of objects");
    }
    const version = findVersion(desiredAPIVersion);
    if (!version) return failure(`caphz does not serve ${JSON.stringify(desiredAPIVersion)}`);
    try {
      return { result: { status: "Success" }, convertedObjects: objects.map((object) => convert(object, version)) };
    } catch (error) {
      if (error instanceof ConversionError) return failure(error.message);
      throw error;
    }
  });
}

function failure(message: string): JsonObject {
  return { result: { status: "Failure", message } };
}
